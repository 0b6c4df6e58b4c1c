import numpy as np
import pytest

from bayesreg import RobustRegressor
from bayesreg.kernels import Linear
from bayesreg.noise import Mixture, Normal, StudentT

X = np.linspace(0, 1, 200)[:, None]
Y = X[:, 0] + 0.1 * np.random.default_rng(0).normal(size=200)


def facts(noise, y=Y):
    found = RobustRegressor(kernel=Linear(), noise=noise).fit(X, y).report().findings
    return dict([*found.facts, *found.details])


def test_the_mixture_is_told_as_a_share_and_a_size():
    told = facts(Mixture(eps=0.05, beta1=50, beta2=0.125))["Bad rows"]
    assert "about 5% of rows" in told and "20 times as far as good rows (sd 2)" in told


@pytest.mark.parametrize("noise, own", [(Mixture(), "eps beta1 beta2"), (Normal(), "beta"), (StudentT(), "df beta")])
def test_the_page_explains_the_symbols_that_it_uses_and_no_others(noise, own):
    explained = {name.split()[1] for name in facts(noise) if name.endswith(" means")}
    assert explained == {"lam", "sd", *own.split()}


def test_the_summary_leads_with_plain_words():
    plain, technical = RobustRegressor().fit(X, np.exp(3 * Y)).summary().split("\n\n")
    assert plain.startswith("Flagged") and "effects multiply" in plain
    assert "beta1" in technical and "beta1" not in plain and "lam" not in plain


@pytest.mark.parametrize("unit", [1e200, 1e-200])
def test_an_input_that_cannot_be_squared_is_refused(unit):
    with pytest.raises(ValueError, match="x0 varies by about 1e.200"):
        RobustRegressor(kernel=Linear()).fit(X * unit, Y)
