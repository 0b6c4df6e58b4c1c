"""The default model on series: what is real is followed, and what a technician would mark is flagged."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.signal import lfilter

from bayesreg import RobustRegressor
from bayesreg.kernels import Gaussian, Holidays, Lag, Season


def flags(model):
    return set(np.flatnonzero(model.outliers_).tolist())


def clock(size, step="h"):
    return pd.DataFrame({"t": pd.date_range("2025-02-03", periods=size, freq=step)})


def periods(model):
    return sorted({part.period for part in model.kernel_.parts if isinstance(part, Season)})


@pytest.fixture(params=[False, True], ids=["alone", "beside an idle input"])
def beside(request, rng):
    return lambda X: X.assign(idle=rng.random(len(X))) if request.param else X


def test_storms_are_followed_and_spikes_are_not(rng, beside):
    since = np.maximum(np.arange(900.0)[:, None] - [100, 420, 700], 0)
    level = 5 + np.cumsum(rng.normal(0, 0.01, 900)) + (since / 4 * np.exp(1 - since / 4)) @ [6, 20, 11]
    y = level + rng.normal(0, 0.02, 900)
    y[[50, 300, 820]] += [2, -1.5, 8]
    model = RobustRegressor().fit(X := beside(clock(900)), y)
    assert flags(model) == {50, 300, 820}
    assert np.abs(model.predict(X) - level).max() < 0.3


@pytest.mark.parametrize("kernel", [None, Gaussian()], ids=repr)
def test_a_shifted_stretch_is_flagged_whole(kernel, rng):
    x = np.linspace(0, 9, 240)
    y = np.cos(x) + rng.normal(0, 0.1, 240)
    y[90:130] -= 1.5
    assert flags(RobustRegressor(kernel).fit(x[:, None], y)) == set(range(90, 130))


def test_a_shift_is_found_along_a_plain_number_beside_noise(rng):
    X = pd.DataFrame({"other": rng.random(1000), "count": np.arange(1000)})
    y = np.sin(X["count"] / 90) + rng.normal(0, 0.1, 1000) + 2 * X["count"].between(400, 599)
    assert len(flags(RobustRegressor().fit(X, y)) ^ set(range(400, 600))) <= 2


def test_twenty_lasting_steps_are_followed(rng, beside):
    level = np.repeat(np.cumsum(rng.uniform(1, 3, 21) * np.where(np.arange(21) % 3 == 2, -0.4, 1)), 60)
    model = RobustRegressor().fit(X := beside(clock(len(level))), level + rng.normal(0, 0.05, len(level)))
    assert not flags(model)
    assert np.std(model.predict(X) - level) < 0.03


def test_a_frozen_value_is_a_fault_and_zero_at_night_is_not(rng, beside):
    y = np.maximum(np.sin(np.arange(600) * 2 * np.pi / 48), 0) * rng.normal(1, 0.03, 600)
    y[251:330] = y[250]
    assert flags(RobustRegressor().fit(beside(clock(600, "30min")), y.round(3))) == set(range(251, 330))


def test_a_long_series_with_blocks_of_codes_and_a_sensor_out_of_the_water(rng):
    t = np.arange(12_000)
    y = 400 + 10 * np.sin(2 * np.pi * t / 96) + np.cumsum(rng.normal(0, 0.3, len(t))) + rng.normal(0, 0.2, len(t))
    y[2000:3500], y[8000:8400] = -9999, 12 + rng.normal(0, 0.2, 400)
    model = RobustRegressor().fit(clock(len(t), "15min"), y.round(1))
    assert len(flags(model) ^ {*range(2000, 3500), *range(8000, 8400)}) <= 2
    assert periods(model) == [1.0]


def test_loud_weekends_are_a_season_of_the_noise(rng, beside):
    X = clock(210, "D")
    y = np.where(X["t"].dt.day_of_week > 4, rng.normal(40, 8, 210), rng.normal(100, 1.5, 210))
    y[[16, 100]] -= 20
    assert flags(RobustRegressor().fit(beside(X), y)) == {16, 100}


def test_a_period_shorter_than_the_gaps_is_found_and_its_alias_is_not(rng):
    t = np.sort(rng.choice(700, 400) + rng.uniform(0, 0.3, 400))
    y = np.exp(3 * np.cos(2 * np.pi * t / 0.81)) / 20 + rng.normal(0, 0.05, 400)
    model = RobustRegressor().fit(t[:, None], y)
    assert periods(model) == pytest.approx([0.81], rel=1e-4)
    assert not flags(model)


@pytest.mark.parametrize(("season", "expected"), [("Week", [7.0]), (["12h", 2], [0.5, 2.0]), ([], [])])
def test_a_user_names_the_seasons(season, expected, rng):
    y = np.sin(np.arange(500) * 2 * np.pi / 24) + rng.normal(0, 0.1, 500)
    assert periods(RobustRegressor(season=season).fit(clock(500), y)) == expected


@pytest.mark.parametrize("season", ["fortnight", -1, [None]])
def test_a_season_that_is_no_period_is_refused(season):
    with pytest.raises(ValueError, match="A season is 'day'"):
        RobustRegressor(season=season).fit(clock(30), np.arange(30.0))


def test_a_named_season_needs_no_date(rng):
    X = pd.DataFrame({"hour": rng.uniform(0, 500, 300)})
    model = RobustRegressor(season=24).fit(X, np.sin(X["hour"] * np.pi / 12) + rng.normal(0, 1, 300))
    assert periods(model) == [24.0]


def test_sites_in_one_table_share_a_season_and_keep_their_trends(rng):
    X = pd.concat([clock(60, "MS").assign(site=site) for site in "abcdefgh"], ignore_index=True)
    truth = np.cumsum(rng.normal(0, 0.2, (8, 60)), axis=1).ravel() + 2 * np.cos(X["t"].dt.month * np.pi / 6)
    y = truth + rng.normal(0, 0.1, 480)
    y[[33, 250]] += 3
    model = RobustRegressor().fit(X, y)
    assert flags(model) == {33, 250}
    assert "for each site" in model.summary() and "one year" in model.summary()


def test_what_was_chosen_for_a_series_can_be_given_back(rng):
    y = 10 + np.sin(np.arange(700) * np.pi / 12) + np.cumsum(rng.normal(0, 0.05, 700) * np.repeat([1, 1, 9, 1, 1], 140))
    y[[90, 600]] += 2
    y[500:520] = y[499]
    model = RobustRegressor().fit(X := clock(700), y)
    again = RobustRegressor(**model.chosen_).fit(X, y)
    assert flags(again) == flags(model) >= {90, 600, *range(500, 520)}
    assert_allclose(again.predict(X), model.predict(X), atol=0.05)


@pytest.mark.parametrize("seed", range(3))
def test_a_seasons_corners_are_not_faults(seed):
    rng, days = np.random.default_rng(seed), np.arange(1152) / 96
    cloud = np.where(np.isin(days.astype(int), [2, 5, 9]), 0.6 + lfilter([0.12], [1, -0.7], rng.normal(size=1152)), 1)
    y = 10 + 25 * np.maximum(-np.cos(2 * np.pi * days), 0) * cloud + rng.normal(0, 0.1, 1152)
    corners = np.isin(np.arange(1152) % 96, [24, 72])
    assert RobustRegressor().fit(clock(1152, "15min"), y.round(1)).outliers_[corners].sum() <= 2


def restless(rng, size):
    """A random walk with a restless spell in every fifth stretch."""
    return np.cumsum(rng.normal(0, np.repeat(np.resize([0.02, 0.02, 0.2, 0.02, 0.02], size // 50), 50)))


def test_many_spikes_of_one_size_are_not_taken_for_the_good_rows(rng):
    bad = rng.random(1500) < 0.1
    found = RobustRegressor().fit(clock(1500), restless(rng, 1500) + rng.normal(0, 0.02, 1500) + 3 * bad).outliers_
    assert found[bad].all()
    assert found[~bad].mean() < 0.005


def test_a_pump_that_goes_on_and_off_is_no_fault(rng):
    y = 5 + 2 * (np.arange(1200) // 60 % 2) + rng.normal(0, 0.1, 1200)
    y[[215, 800]] += 5
    assert flags(RobustRegressor().fit(clock(1200), y)) == {215, 800}


def test_a_long_shift_is_found_on_a_steep_trend(rng):
    y = 100 + 0.5 * np.arange(600) + rng.normal(0, 0.3, 600)
    y[200:350] += 4.5
    assert flags(RobustRegressor().fit(clock(600), y)) == set(range(200, 350))


def test_ripples_in_a_restless_series_are_good_and_a_spike_is_not(rng):
    hours = np.arange(3000)
    calm = np.repeat(np.resize([1, 1, 1, 20], 30), 100)
    y = 10 * np.sin(hours / 40) + np.cumsum(lfilter([1], [1, -0.9], rng.normal(0, 0.002 * calm)))
    y[rng.choice(3000, 20, replace=False)] += rng.choice([-0.08, 0.08], 20)
    y[1050] += 2
    found = flags(RobustRegressor().fit(clock(3000), y.round(3)))
    assert 1050 in found and len(found) <= 4


def test_a_value_that_is_often_held_may_be_held_for_longer(rng):
    """Water freezes each night of winter, and then for the days of a cold spell."""
    days = np.arange(1440) / 48
    y = days / 10 - 1 + 2 * np.sin(2 * np.pi * days) + np.cumsum(rng.normal(0, 0.03, 1440))
    y = np.maximum(y - 2.5 * np.exp(-(((days - 6.3) / 2.8) ** 4)), 0)
    y -= 0.01 * (y == 0) * (np.arange(1440) % 400 < 20)
    assert not y[220:380].any() and not flags(RobustRegressor().fit(clock(1440, "30min"), y.round(2)))


@pytest.mark.parametrize("dies", [500, 515], ids=["by night", "by day"])
def test_a_sensor_that_is_dead_at_its_floor_is_flagged_by_day_alone(rng, dies):
    sun = np.sin(2 * np.pi * (np.arange(1200) - 500 - 8) / 48)
    true = (5 * np.maximum(sun, 0) * (1 + 0.2 * lfilter([0.44], [1, -0.9], rng.normal(size=1200)))).round(2)
    dead = (np.arange(1200) >= dies) & (np.arange(1200) < dies + 144)
    model = RobustRegressor().fit(clock(1200, "30min"), true * ~dead)
    assert model.outliers_[dead & (sun > 0.3)].all() and model.outliers_[~dead | (sun < -0.2)].sum() <= 3
    assert model.predict(clock(1200, "30min"))[dead].mean() == pytest.approx(true.mean(), rel=0.2)


def test_a_restless_spell_between_the_stretches_that_are_studied(rng):
    level = np.cumsum(rng.normal(0, np.where(abs(np.arange(12_000) - 1050) < 400, 1.0, 0.02)))
    assert RobustRegressor().fit(clock(12_000), level + rng.normal(0, 0.05, 12_000)).outliers_.mean() < 0.002


def test_a_long_series_may_have_an_interaction_of_two_other_inputs(rng):
    X = clock(7000).assign(a=rng.random(7000), b=rng.random(7000))
    truth = np.cumsum(rng.normal(0, 0.02, 7000)) + 4 * (X["a"] - 0.5) * (X["b"] - 0.5)
    model = RobustRegressor().fit(X, truth + rng.normal(0, 0.1, 7000))
    assert np.std(model.predict(X) - truth) < 0.05


def test_a_long_series_may_be_dead_for_much_of_its_length(rng):
    y = (20 + np.cumsum(rng.normal(0, 0.02, 7500)) + rng.normal(0, 0.1, 7500)).round(2)
    y[3600:6900] = -9999
    assert flags(RobustRegressor().fit(clock(7500), y)) >= set(range(3600, 6900))


@pytest.mark.parametrize("seed", range(3))
def test_the_filter_finds_the_readings_again_after_a_wild_stretch(seed):
    rng = np.random.default_rng(seed)
    y = 2 * np.sin(np.arange(7000) * np.pi / 12) + np.cumsum(rng.normal(0, 0.02, 7000)) + rng.normal(0, 0.1, 7000)
    y[1500:1590] *= 10
    assert RobustRegressor().fit(clock(7000), y).outliers_[1600:].mean() < 0.002


def wandering(size, rng, sd=0.2):
    return 20 + np.cumsum(rng.normal(0, 0.02, size)) + sd * rng.normal(size=size)


def test_a_sensor_that_turns_erratic_is_flagged_for_the_whole_spell(rng):
    y = wandering(700, rng)
    y[300:340] += rng.normal(0, 12, 40)
    model = RobustRegressor().fit(clock(700), y)
    assert len(flags(model) ^ set(range(300, 340))) <= 2
    assert set(model.report().table["fault"][305:335]) <= {"spike", "decimal", "sign"}
    assert np.abs(model.predict(clock(700))[300:340] - y[250:300].mean()).max() < 0.6


@pytest.mark.parametrize("loud", [lambda t: t % 24 > 15, lambda t: t > 400], ids=["by day", "for good"])
def test_noise_that_fills_much_of_a_series_is_its_own(loud, rng):
    y = wandering(640, rng, np.where(loud(np.arange(640)), 3.0, 0.1))
    assert len(flags(RobustRegressor().fit(clock(640), y))) <= 3


def test_a_pump_that_runs_a_quarter_of_the_time_has_states_and_still_has_faults(rng):
    on = np.arange(40) % 2
    y = (
        wandering(600, rng)
        + np.repeat(5.0 * on, np.where(on, rng.integers(10, 30, 40), rng.integers(40, 80, 40)))[:600]
    )
    y[[77, 410]] += 11
    model = RobustRegressor().fit(clock(600), y)
    assert flags(model) == {77, 410} and model.noise_.runs.states == pytest.approx(5, abs=0.5)


@pytest.mark.parametrize("zone", [None, "Australia/Sydney"])
def test_holidays_are_learned_and_foreseen_and_a_lone_bad_day_is_not_one(zone, rng):
    X = pd.DataFrame({"t": pd.date_range("2015-01-01", "2023-12-31", tz=zone)})
    day, good_fridays = (
        X["t"].dt,
        [pd.Timestamp(year, 1, 1) + pd.offsets.Easter() - pd.Timedelta("2D") for year in range(2015, 2024)],
    )
    shut = (day.month == 5) & (day.day > 24) & (day.day_of_week == 0) | day.tz_localize(None).isin(good_fridays)
    truth = (20 - 6 * (day.day_of_week > 4) - 8 * shut).to_numpy(float)
    y, past = truth + rng.normal(0, 0.3, len(X)), (day.year < 2023).to_numpy()
    y[1000] -= 8
    model = RobustRegressor().fit(X[past], y[past])
    (part,) = (part for part in model.kernel_.parts if isinstance(part, Holidays))
    assert len(part.days) == 2 and "Easter-2" in part.days and flags(model) == {1000}
    assert np.abs(model.predict(X[~past]) - truth[~past]).max() < 0.5
    assert model.components(X[shut])["holidays"].to_numpy() == pytest.approx(-8, abs=0.5)
    assert "holiday" in model.summary()


def test_paydays_and_month_ends_are_learned(rng):
    X = pd.DataFrame({"t": pd.bdate_range("2023-01-02", "2024-06-28")})
    ends = X["t"].isin(pd.date_range("2023", "2025", freq="BME"))
    truth = (100 + 60 * ends + 40 * (X["t"].dt.day == 15)).to_numpy(float)
    y = truth + rng.uniform(-5, 5, len(X))
    y[100] += 60
    model = RobustRegressor().fit(X[:-25], y[:-25])
    (part,) = (part for part in model.kernel_.parts if isinstance(part, Holidays))
    assert sorted(part.days) == ["day 15", "last weekday"] and flags(model) == {100}
    assert np.abs(model.predict(X[-25:]) - truth[-25:]).max() < 5


def test_a_day_that_is_no_rule_is_refused(rng):
    with pytest.raises(ValueError, match="'12-25'"):
        RobustRegressor(Holidays("t", ["Christmas"])).fit(clock(50, "D"), rng.normal(size=50))


def heated(rng, size=1200):
    """A reading that follows the temperature with a delay of ten steps, and rises by 2 for each degree."""
    outside = 15 + lfilter([1], [1, -0.95], rng.normal(size=size))
    inside = 15 + lfilter([1 - np.exp(-0.1)], [1, -np.exp(-0.1)], outside - 15)
    return clock(size).assign(outside=outside), wandering(size, rng) + 2 * inside


def test_an_effect_that_builds_up_is_measured_whole_and_carried_into_new_rows(rng):
    X, y = heated(rng)
    y[[200, 1150]] += 3
    model = RobustRegressor().fit(X[:1100], y[:1100])
    assert flags(model) == {200} and "builds up" in model.summary()
    assert model.effect("outside", [13, 15, 17])["slope"].to_numpy() == pytest.approx(2, abs=0.15)
    assert model.predict(X[1100:])[0] == pytest.approx(y[1100], abs=0.6)
    assert model.predict(X[1100:])[7] == pytest.approx(model.predict(X[1107:1108])[0])
    assert np.flatnonzero(model.predict_outlier_proba(X[1100:], y[1100:]) > 0.5).tolist() == [50]
    again = RobustRegressor(**model.chosen_).fit(X[:1100], y[:1100])
    assert_allclose(again.predict(X[:1100]), model.predict(X[:1100]), atol=0.1)
    model.update(X[1100:], y[1100:])
    assert flags(model) == {200, 1150} and abs(model.predict(X[1190:1191])[0] - y[1190]) < 0.8


def test_a_running_mean_matches_its_recursion_in_any_order_of_uneven_rows_and_groups(rng):
    X = pd.DataFrame({"t": rng.uniform(0, 50, 90), "x": rng.normal(size=90), "site": rng.integers(3, size=90)})
    expected = np.empty(90)
    for _, own in X.sort_values("t").groupby("site"):
        mean, before = 0.0, -np.inf
        for row, t, x, _ in own.itertuples():
            expected[row] = mean = x + (mean - x) * np.exp((before - t) / 4)
            before = t
    early = X["t"] < 30
    (lag,) = RobustRegressor(Lag("x", "t", 4.0, "site")).fit(X[early], rng.normal(size=early.sum())).kernel_.parts
    assert_allclose(lag.having_seen(X.to_numpy()).values(X.to_numpy()), expected)


@pytest.mark.parametrize("column", [lambda off: off, lambda off: np.where(off, "shut", "open")], ids=["flag", "word"])
def test_a_day_has_another_shape_when_the_plant_is_shut(column, rng):
    hours, off = np.arange(960), np.repeat(rng.random(40) < 0.3, 24)
    y = wandering(960, rng) + np.where(off, 2, 8) * np.sin(np.pi * hours / 24) ** 4
    model = RobustRegressor().fit(clock(960).assign(off=column(off)), y)
    assert not flags(model) and "in the course of one day" in model.summary()
    assert np.diff(model.effect("off")["value"])[0] == pytest.approx(-6 * 3 / 8, abs=0.3)
