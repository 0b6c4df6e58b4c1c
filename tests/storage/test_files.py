"""The file itself: what it refuses, how it ages, and what other programs see in it."""

import pickle
import sys
from dataclasses import dataclass
from functools import cached_property

import h5netcdf
import numpy as np
import pandas as pd
import pytest
import xarray as xr

from bayesreg.kernels import Gaussian, Periodic
from bayesreg.space import Space
from bayesreg.storage import load, register, registry, save
from bayesreg.storage.schema import FORMAT


@pytest.fixture
def path(tmp_path, monkeypatch):
    monkeypatch.setattr(registry, "_registered", {})
    return tmp_path / "fit.nc"


@pytest.fixture
def kernel():
    return (Gaussian() + Periodic(period=2.0)).bind(Space.of(np.linspace(0, 9, 20)[:, None]))


def posterior(rows):
    rng = np.random.default_rng(0)
    index = xr.Coordinates.from_pandas_multiindex(rows, "row") if rows.nlevels > 1 else {"row": rows.rename("row")}
    steps = {"chain": [0, 1], "draw": np.arange(50)}
    draws = xr.Dataset({"eps": (("chain", "draw"), rng.random((2, 50)))}, steps, {"none": None, "more": {"a": True}})
    draws["f"] = (("chain", "draw", "row"), rng.random((2, 50, len(rows))))
    stats = xr.Dataset({"diverging": (("chain", "draw"), np.zeros((2, 50), bool))}, steps)
    return xr.DataTree.from_dict({"posterior": draws.assign_coords(index), "sample_stats": stats})


def test_a_bound_kernel_gives_the_same_values(path, kernel):
    save(kernel, path)
    X = np.array([[0.3], [4.0]])
    np.testing.assert_array_equal(load(path)(X, X), kernel(X, X))


@pytest.mark.parametrize(
    "rows",
    [
        pd.Index(["a", "a", "é"]),
        pd.Index([1, "b", None]),
        pd.date_range("2020", periods=3, tz="Asia/Tokyo"),
        pd.MultiIndex.from_arrays([["a", "a", "b"], [1, 2, 1]], names=["site", "visit"]),
    ],
    ids=["repeated", "mixed", "zoned", "levels"],
)
def test_draws_come_back_with_their_labels(path, rows):
    save({"idata": posterior(rows)}, path)
    xr.testing.assert_identical(load(path)["idata"], posterior(rows))


def test_arviz_opens_a_file_with_draws(path, kernel):
    import arviz as az

    tree = posterior(pd.Index(["a", "b"]))
    save({"kernel": kernel, "idata": tree}, path)
    with az.from_netcdf(path) as opened:
        pd.testing.assert_frame_equal(az.summary(opened), az.summary(tree))


def test_several_posteriors_share_a_file(path):
    trees = {"north": posterior(pd.RangeIndex(2)), "south": posterior(pd.RangeIndex(5))}
    save(trees, path)
    for label, tree in load(path).items():
        xr.testing.assert_identical(tree, trees[label])


def test_a_file_cut_anywhere_is_called_truncated(path, kernel):
    save(kernel, path)
    whole = path.read_bytes()
    for length in (1, 8, 100, len(whole) // 2, len(whole) - 1):
        path.write_bytes(whole[:length])
        with pytest.raises(ValueError, match="truncated or damaged"):
            load(path)


@pytest.mark.parametrize("in_draws", [False, True])
def test_a_changed_number_is_noticed(path, in_draws):
    tree = posterior(pd.RangeIndex(2))
    values = tree.posterior["eps"].values[0]
    save(tree if in_draws else values, path)
    whole = bytearray(path.read_bytes())
    whole[whole.index(values.tobytes()) + 20] ^= 1
    path.write_bytes(whole)
    with pytest.raises(ValueError, match="damaged"):
        load(path)


def test_other_files_are_called_foreign(path):
    posterior(pd.RangeIndex(2))["sample_stats"].to_dataset().to_netcdf(path)
    for contents in (path.read_bytes(), b"x,y\n1,2\n", pickle.dumps([1]), b"CDF\x01" + bytes(28)):
        path.write_bytes(contents)
        with pytest.raises(ValueError, match="not a saved bayesreg fit"):
            load(path)


def test_no_file_an_empty_one_and_a_folder(path):
    with pytest.raises(FileNotFoundError, match="no file"):
        load(path)
    path.touch()
    with pytest.raises(ValueError, match="empty"):
        load(path)
    with pytest.raises(IsADirectoryError, match="fit.nc"):
        load(path.parent)


def test_a_newer_format_asks_for_an_upgrade(path, kernel):
    save(kernel, path)
    with h5netcdf.File(path, "a") as file:
        file["bayesreg"].attrs.update(format=FORMAT + 1, version="9.0")
    with pytest.raises(ValueError, match=r"newer bayesreg \(9.0\).*Upgrade"):
        load(path)


def test_a_class_of_ones_own_must_be_registered_on_both_sides(path):
    class Mine(Gaussian):
        pass

    path.write_text("before")
    with pytest.raises(TypeError, match=r"k2: .*register\(Mine\)"):
        save(Gaussian() + Mine(2.0), path)
    assert path.read_text() == "before"
    register(Mine)
    save(Mine(2.0), path)
    assert type(load(path)) is Mine and load(path).scale == 2.0
    registry._registered.clear()
    with pytest.raises(ValueError, match="holds a Mine.*register"):
        load(path)


def test_a_name_in_a_file_is_never_imported(path):
    @dataclass
    class Empty:
        pass

    save(register(Empty, "colorsys.rgb_to_hls")(), path)
    registry._registered.clear()
    module = sys.modules.pop("colorsys", None)
    with pytest.raises(ValueError, match="not a class that this bayesreg knows"):
        load(path)
    assert "colorsys" not in sys.modules
    if module:
        sys.modules["colorsys"] = module


def test_functions_and_loops_are_refused(path):
    with pytest.raises(TypeError, match="scale: it is a function"):
        save(Gaussian(lambda: 1), path)
    loop = []
    loop.append(loop)
    with pytest.raises(TypeError, match="contains itself"):
        save(loop, path)


def test_a_class_of_ones_own_gains_new_defaults(path):
    @dataclass(frozen=True)
    class Old:
        sd: float

        @cached_property
        def helper(self):
            return lambda: "a cache is not saved"

    @dataclass(frozen=True)
    class New:
        sd: float
        centre: float = 7.0

    old = register(Old, "spread")(3.0)
    assert old.helper()
    save([old], path)
    register(New, "spread")
    assert load(path) == [New(3.0, 7.0)]
