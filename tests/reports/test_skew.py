import numpy as np
import pandas as pd

from bayesreg.reports import Report
from bayesreg.reports.findings import Findings

SKEWED = np.exp(np.random.default_rng(0).normal(size=200))


def page(y, above, **more):
    inputs = pd.DataFrame({"x": np.arange(len(y))})
    return Report(
        Findings(inputs=inputs, outlier_proba=1.0 * (y > above), y=y, fitted=np.ones(len(y)), **more)
    ).to_html()


def test_the_tail_of_a_skewed_y_gets_a_caution_and_gross_errors_do_not():
    assert "y is skewed" in page(SKEWED, 4)
    assert "y is skewed" not in page(np.r_[SKEWED, 900, 700, 800], 100)


def test_the_page_calls_what_it_judges_by_their_noun():
    html = page(np.r_[SKEWED, 900], 100, noun="cell")
    assert "1 of 201 cells is suspect" in html and "Suspect cells" in html
    assert "good rows" not in html and "Each row" not in html
