import numpy as np
from statsmodels.datasets import co2, stackloss

from bayesreg.datasets import load_co2, load_stackloss


def test_the_tables_equal_their_sources():
    source = co2.load_pandas().data
    assert list(load_co2()["date"]) == list(source.index)
    np.testing.assert_array_equal(load_co2()["co2"], source["co2"])
    source = stackloss.load_pandas().data
    np.testing.assert_array_equal(load_stackloss(), source[["AIRFLOW", "WATERTEMP", "ACIDCONC", "STACKLOSS"]])
