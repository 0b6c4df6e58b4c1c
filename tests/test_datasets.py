import numpy as np
from statsmodels.datasets import co2, stackloss

from bayesreg import RobustRegressor
from bayesreg.datasets import load_co2, load_river, load_stackloss


def test_the_tables_equal_their_sources():
    source = co2.load_pandas().data
    assert list(load_co2()["date"]) == list(source.index)
    np.testing.assert_array_equal(load_co2()["co2"], source["co2"])
    source = stackloss.load_pandas().data
    np.testing.assert_array_equal(load_stackloss(), source[["AIRFLOW", "WATERTEMP", "ACIDCONC", "STACKLOSS"]])


def test_the_rivers_faults_are_found_and_its_real_peak_is_spared():
    river = load_river()
    table = RobustRegressor().fit(river[["time"]], river["conductance"]).report().table
    assert table["outlier"][river["marked"]].mean() > 0.9 and table["outlier"][~river["marked"]].mean() < 0.02
    assert table["fault"][river["marked"]].mode()[0] == "stuck"
    assert not table["outlier"][river["conductance"][river["time"].dt.day == 22].idxmax()]
