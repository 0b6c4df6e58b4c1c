"""The file: a netCDF group ``bayesreg`` with the format number, the fit's nodes and its arrays, beside any draws."""

import io
import json
import os
import zlib
from importlib import metadata
from itertools import groupby
from pathlib import Path
from typing import Any

import h5netcdf
import h5py
import numpy as np

from bayesreg.atomic import replacing
from bayesreg.storage import format1
from bayesreg.storage.graph import Packer, Unpacker, made
from bayesreg.storage.objects import UnknownClass, object_of
from bayesreg.storage.schema import FORMAT
from bayesreg.terms import Array

GROUP = "bayesreg"
SIGNATURE = b"\x89HDF\r\n\x1a\n"
LARGE_CHUNK = 1 << 20  # bytes, from which a write of its own costs less than a copy


def save(fit: Any, path: str | os.PathLike[str]) -> None:
    """Write a fitted estimator, a posterior, or a dict or list of them. A failure leaves ``path`` as it was."""
    with replacing(path) as temporary:
        temporary.write_bytes(image_of(fit).getvalue())


def image_of(fit: Any) -> io.BytesIO:
    """The file's contents. They are made in memory, since HDF5 crashes the process when a write to disk fails."""
    packer = Packer()
    root, outlines = packer.pack(fit), []
    if trees := packer.trees:
        from bayesreg.storage import draws

        # Only one posterior can stand at the root of the file, where ArviZ looks.
        outlines = [packer.pack(draws.outline(tree, in_groups=len(trees) == 1)) for tree in trees]
    text = json.dumps({"root": root, "trees": outlines, "nodes": packer.nodes}, separators=(",", ":"))
    contents = {
        "nodes": [np.frombuffer(zlib.compress(text.encode("ascii"), 3), np.uint8)],
        "arrays": [*packer.chunks, np.zeros(1, np.uint8)],  # netCDF has no empty dimension
    }
    image = io.BytesIO()
    if len(trees) == 1:
        draws.write(trees[0], image)
    with h5netcdf.File(image, "r+" if len(trees) == 1 else "w") as file:
        group = file.create_group(GROUP)
        group.attrs.update(format=FORMAT, version=metadata.version("bayesreg"))
        for name, chunks in contents.items():
            _write_bytes(group, name, chunks)
    return image


def _write_bytes(group: h5netcdf.Group, name: str, chunks: list[Array]) -> None:
    """The chunks, end to end, as one variable. Only the small ones are joined first, to spare a copy of the fit."""
    group.dimensions[f"{name}_bytes"] = sum(map(len, chunks))
    variable, start, checksum = group.create_variable(name, (f"{name}_bytes",), np.uint8), 0, 0
    for large, run in groupby(chunks, lambda chunk: len(chunk) > LARGE_CHUNK):
        for piece in run if large else [np.concatenate(list(run))]:
            variable[start : start + len(piece)] = piece
            start, checksum = start + len(piece), zlib.crc32(piece.data, checksum)
    variable.attrs["crc32"] = checksum


def load(path: str | os.PathLike[str]) -> Any:
    """Read what ``save`` wrote, with this release or any earlier one. Nothing in the file is run as code."""
    path = Path(path).expanduser()
    if not path.is_file():
        if path.is_dir():
            raise IsADirectoryError(f"{path} is a folder; give the saved fit in it, such as {path / 'fit.nc'}.")
        raise FileNotFoundError(f"There is no file {path}.")
    saved_format, nodes, arrays = _read(path)
    try:
        contents = json.loads(zlib.decompress(nodes.data))
        unpacker = Unpacker(contents["nodes"], arrays, format1.upgraded if saved_format == 1 else object_of)
        if contents["trees"]:
            from bayesreg.storage import draws

            unpacker.trees = [draws.rebuilt(unpacker.unpack(outline), path) for outline in contents["trees"]]
        found = unpacker.unpack(contents["root"])
        return made(found) if saved_format == 1 else found
    except UnknownClass as error:
        raise ValueError(
            f"{path} holds a {error}, which is not a class that this bayesreg knows. If it is your own, call "
            "bayesreg.storage.register on it first; if it is not, upgrade bayesreg."
        ) from None
    except (ImportError, MemoryError):
        raise
    except Exception as error:  # each library that puts a value together objects to bad parts in its own way
        raise _damaged(path) from error


def _read(path: Path) -> tuple[int, Array, Array]:
    with path.open("rb") as raw:
        start = raw.read(len(SIGNATURE))
    if not start:
        raise ValueError(f"{path} is empty, so it holds no saved fit.")
    foreign = ValueError(f"{path} is not a saved bayesreg fit. One is written by model.save or by `bayesreg report`.")
    if not SIGNATURE.startswith(start):
        raise foreign
    contents = []
    try:
        with h5py.File(path, "r") as file:  # netCDF's own reader complains on stderr when it gives up on a file
            group: Any = file[GROUP] if GROUP in list(file) else None
            attrs = {} if group is None else dict(group.attrs)
            saved_format = int(np.asarray(attrs.get("format", 0)).item())
            if 0 < saved_format <= FORMAT:
                contents = [(group[name][:], group[name].attrs["crc32"]) for name in ("nodes", "arrays")]
    except (OSError, RuntimeError, LookupError, ValueError, TypeError) as error:
        raise _damaged(path) from error
    if saved_format < 1:
        raise foreign
    if saved_format > FORMAT:
        raise ValueError(
            f"{path} was saved by a newer bayesreg ({attrs.get('version', 'version unknown')}), in format "
            f"{saved_format}; this one reads formats up to {FORMAT}. Upgrade bayesreg to open it."
        )
    if any(zlib.crc32(values.data) != checksum for values, checksum in contents):
        raise _damaged(path)
    return saved_format, contents[0][0], contents[1][0]


def _damaged(path: Path) -> ValueError:
    return ValueError(
        f"{path} is truncated or damaged, so the fit cannot be read. Copy it again, or save the fit anew."
    )
