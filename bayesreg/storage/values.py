"""Python's, NumPy's, SciPy's and pandas' own types, each taken apart into simpler values and put together again."""

import datetime as dt
import decimal
import uuid
import zoneinfo
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse


@dataclass(frozen=True)
class Codec:
    name: str
    """As written in files, so it may never change."""
    types: Any
    parts: Callable[[Any], Iterable[Any]]
    whole: Callable[..., Any]


def _zone_parts(zone: dt.tzinfo) -> list[Any]:
    # zoneinfo, pytz and dateutil each keep the zone's name in their own way.
    key = getattr(zone, "key", None) or getattr(zone, "zone", None)
    key = key or getattr(zone, "_filename", "").rpartition("zoneinfo/")[2].removeprefix("/etc/localtime")
    if not key and zone.utcoffset(None) is None:
        raise TypeError(f'the time zone {zone!r} has no name. Convert the dates to one such as "Europe/Paris"')
    return [key or zone.utcoffset(None)]


def _zone(key: str | dt.timedelta) -> dt.tzinfo:
    return zoneinfo.ZoneInfo(key) if isinstance(key, str) else dt.timezone(key)


def _zoned(utc: Any, zone: dt.tzinfo | None) -> Any:
    return utc if zone is None else utc.tz_localize("UTC").tz_convert(zone)


def _objects(shape: tuple[int, ...], items: list[Any]) -> Any:
    return np.fromiter(items, dtype=object, count=len(items)).reshape(shape)


def _bare(values: pd.Series | pd.Index) -> Any:
    return values.to_numpy() if isinstance(values.dtype, np.dtype) else values.array


def _series(values: Any, index: pd.Index | None, name: Any = None) -> pd.Series:
    return pd.Series(values, index, values.dtype, name, copy=False)


def _frame_parts(frame: pd.DataFrame) -> list[Any]:
    if frame.shape[1] and all(dtype == np.float64 for dtype in frame.dtypes):
        return [frame.to_numpy(), frame.index, frame.columns]
    return [[_bare(column) for _, column in frame.items()], frame.index, frame.columns]


def _frame(values: Any, index: pd.Index, columns: pd.Index) -> pd.DataFrame:
    if isinstance(values, list):
        values = pd.DataFrame({i: _series(column, None) for i, column in enumerate(values)}, pd.RangeIndex(len(index)))
    return pd.DataFrame(values, copy=False).set_axis(index).set_axis(columns, axis=1)


def _index(values: Any, name: Any, freq: str | None) -> pd.Index:
    index = pd.Index(values, dtype=values.dtype, name=name, tupleize_cols=False)
    return index if freq is None else type(index)(index, freq=freq)


def _regular(index: pd.Index) -> str | None:
    """The step of regular dates, unless its name leaves something out, such as holidays."""
    freq = index.freq if isinstance(index, pd.DatetimeIndex | pd.TimedeltaIndex) else None
    named = freq is not None and "<" not in freq.freqstr and pd.tseries.frequencies.to_offset(freq.freqstr) == freq
    return index.freqstr if named else None


def _text(items: list[str | None], nan_blanks: bool) -> Any:
    return pd.array(items, dtype=pd.StringDtype(na_value=np.nan if nan_blanks else pd.NA))


def _arrow_parts(values: Any) -> list[Any]:
    import pyarrow as pa

    sink, table = pa.BufferOutputStream(), pa.table({"values": pa.array(values)})
    with pa.ipc.new_stream(sink, table.schema) as writer:
        writer.write_table(table)
    return [sink.getvalue().to_pybytes()]


def _arrow(stream: bytes) -> Any:
    import pyarrow as pa

    column = pa.ipc.open_stream(stream).read_all().column(0)
    column.validate(full=True)
    return pd.arrays.ArrowExtensionArray(column)


_MASKED = {"b": pd.arrays.BooleanArray, "f": pd.arrays.FloatingArray, **dict.fromkeys("iu", pd.arrays.IntegerArray)}
_SPARSE = {
    f"{layout}_{kind}": getattr(sparse, f"{layout}_{kind}")
    for layout in ("csr", "csc", "coo", "dia", "lil", "dok", "bsr")
    for kind in ("array", "matrix")
}
_BIT_GENERATORS = {name: getattr(np.random, name) for name in ("MT19937", "PCG64", "PCG64DXSM", "Philox", "SFC64")}
_SCALAR_TYPES = {cls.__name__: cls for cls in (bool, int, float, str, object, np.float64, np.float32, np.int64)}


def _sparse_parts(matrix: Any) -> list[Any]:
    packed = matrix if matrix.format == "csc" else matrix.tocsr()
    return [type(matrix).__name__, packed.data, packed.indices, packed.indptr, packed.shape]


def _sparse(kind: str, data: Any, indices: Any, starts: Any, shape: tuple[int, ...]) -> Any:
    packed = (sparse.csc_array if kind.startswith("csc") else sparse.csr_array)((data, indices, starts), shape)
    packed.check_format()
    return _SPARSE[kind](packed)


def _bits(state: dict[str, Any]) -> Any:
    bits = _BIT_GENERATORS[state["bit_generator"]]()
    bits.state = state
    return bits


def _random_state(state: dict[str, Any]) -> np.random.RandomState:
    generator = np.random.RandomState(_bits(state))
    generator.set_state(state)
    return generator


def _type_parts(cls: type) -> list[str]:
    if _SCALAR_TYPES.get(cls.__name__) is not cls:
        raise TypeError(f"it is the class {cls.__name__}, and a saved fit holds no code")
    return [cls.__name__]


# The first entry that matches is used, so a subclass stands before its base.
CODECS = [
    Codec("scalar", np.generic, lambda v: [np.asarray(v)], lambda array: array[()]),
    Codec("float", float, lambda v: [repr(v)], float),
    Codec("list", list, iter, lambda *items: list(items)),
    Codec("tuple", tuple, iter, lambda *items: items),
    Codec("dict", dict, lambda v: [list(v), list(v.values())], lambda *both: dict(zip(*both, strict=True))),
    Codec("set", set, iter, lambda *items: set(items)),
    Codec("frozenset", frozenset, iter, lambda *items: frozenset(items)),
    Codec("slice", slice, lambda v: [v.start, v.stop, v.step], slice),
    Codec("range", range, lambda v: [v.start, v.stop, v.step], range),
    Codec("bytes", bytes, lambda v: [np.frombuffer(v, np.uint8)], lambda array: array.tobytes()),
    Codec("decimal", decimal.Decimal, lambda v: [str(v)], decimal.Decimal),
    Codec("uuid", uuid.UUID, lambda v: [v.hex], uuid.UUID),
    Codec("type", type, _type_parts, _SCALAR_TYPES.__getitem__),
    Codec("objects", np.ndarray, lambda v: [v.shape, v.ravel().tolist()], _objects),
    Codec("sparse", (sparse.sparray, sparse.spmatrix), _sparse_parts, _sparse),
    Codec("generator", np.random.Generator, lambda v: [v.bit_generator.state], lambda s: np.random.Generator(_bits(s))),
    Codec("random_state", np.random.RandomState, lambda v: [v.get_state(legacy=False)], _random_state),
    Codec("na", type(pd.NA), lambda v: [], lambda: pd.NA),
    Codec("nat", type(pd.NaT), lambda v: [], lambda: pd.NaT),
    Codec("zone", dt.tzinfo, _zone_parts, _zone),
    Codec("timestamp", pd.Timestamp, lambda v: [v.asm8, v.tz], lambda utc, zone: _zoned(pd.Timestamp(utc), zone)),
    Codec("span", pd.Timedelta, lambda v: [v.asm8], pd.Timedelta),
    Codec("period", pd.Period, lambda v: [v.ordinal, v.freqstr], lambda n, freq: pd.Period(ordinal=n, freq=freq)),
    Codec("interval", pd.Interval, lambda v: [v.left, v.right, v.closed], pd.Interval),
    Codec("datetime", dt.datetime, lambda v: [v.date(), v.timetz()], dt.datetime.combine),
    Codec("date", dt.date, lambda v: [v.isoformat()], dt.date.fromisoformat),
    Codec(
        "time",
        dt.time,
        lambda v: [v.fold, v.hour, v.minute, v.second, v.microsecond, v.tzinfo],
        lambda fold, *rest: dt.time(*rest, fold=fold),
    ),
    Codec("timedelta", dt.timedelta, lambda v: [v.days, v.seconds, v.microseconds], dt.timedelta),
    Codec("frame", pd.DataFrame, _frame_parts, _frame),
    Codec("series", pd.Series, lambda v: [_bare(v), v.index, v.name], _series),
    Codec(
        "range_index",
        pd.RangeIndex,
        lambda v: [v.start, v.stop, v.step, v.name],
        lambda start, stop, step, name: pd.RangeIndex(start, stop, step, name=name),
    ),
    Codec(
        "multi_index",
        pd.MultiIndex,
        lambda v: [list(v.levels), list(v.codes), list(v.names)],
        lambda levels, codes, names: pd.MultiIndex(levels, codes, names=names),
    ),
    Codec("index", pd.Index, lambda v: [_bare(v), v.name, _regular(v)], _index),
    Codec("categorical", pd.Categorical, lambda v: [v.codes, v.categories, v.ordered], pd.Categorical.from_codes),
    Codec(
        "dates",
        pd.arrays.DatetimeArray,
        lambda v: [np.asarray(v if v.tz is None else v.tz_convert(None)), v.tz],
        lambda utc, zone: _zoned(pd.DatetimeIndex(utc), zone).array,
    ),
    Codec(
        "periods",
        pd.arrays.PeriodArray,
        lambda v: [v.asi8, v.freqstr],
        lambda ordinals, freq: pd.PeriodIndex.from_ordinals(ordinals, freq=freq).array,
    ),
    Codec(
        "intervals", pd.arrays.IntervalArray, lambda v: [v.left, v.right, v.closed], pd.arrays.IntervalArray.from_arrays
    ),
    Codec(
        "nullable",
        tuple(_MASKED.values()),
        lambda v: [v.to_numpy(v.dtype.numpy_dtype, na_value=0), v.isna()],
        lambda values, blank: _MASKED[values.dtype.kind](values, blank),
    ),
    Codec(
        "text",
        (pd.arrays.StringArray, pd.arrays.ArrowStringArray),
        lambda v: [v.to_numpy(object, na_value=None).tolist(), v.dtype.na_value is not pd.NA],
        _text,
    ),
    Codec("arrow", pd.arrays.ArrowExtensionArray, _arrow_parts, _arrow),
    Codec(
        "sparse_column",
        pd.arrays.SparseArray,
        lambda v: [v.to_dense(), v.fill_value],
        lambda values, fill: pd.arrays.SparseArray(values, fill_value=fill),
    ),
]
BY_NAME = {codec.name: codec for codec in CODECS}
