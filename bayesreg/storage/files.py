"""The file: a netCDF group ``bayesreg`` with the format number, the fit's nodes and its arrays, beside any draws."""

import json
import os
import zlib
from importlib import metadata
from pathlib import Path
from typing import Any

import h5netcdf
import h5py
import numpy as np

from bayesreg.atomic import replacing
from bayesreg.storage import migrations
from bayesreg.storage.graph import Packer, UnknownClass, Unpacker
from bayesreg.terms import Array

GROUP = "bayesreg"
SIGNATURE = b"\x89HDF\r\n\x1a\n"


def save(fit: Any, path: str | os.PathLike[str]) -> None:
    """Write a fitted estimator, a posterior, or a dict or list of them. A failure leaves ``path`` as it was."""
    packer = Packer()
    root, outlines = packer.pack(fit), []
    if trees := packer.trees:
        from bayesreg.storage import draws

        # Only one posterior can stand at the root of the file, where ArviZ looks.
        outlines = [packer.pack(draws.outline(tree, in_groups=len(trees) == 1)) for tree in trees]
    text = json.dumps({"root": root, "trees": outlines, "nodes": packer.nodes}, separators=(",", ":"))
    contents = {
        "nodes": np.frombuffer(zlib.compress(text.encode("ascii"), 3), np.uint8),
        "arrays": np.concatenate([*packer.chunks, np.zeros(1, np.uint8)]),  # netCDF has no empty dimension
    }
    with replacing(path) as temporary:
        if len(trees) == 1:
            draws.write(trees[0], temporary)
        with h5netcdf.File(temporary, "a" if len(trees) == 1 else "w") as file:
            group = file.create_group(GROUP)
            group.attrs.update(format=migrations.FORMAT, version=metadata.version("bayesreg"))
            for name, values in contents.items():
                group.dimensions[f"{name}_bytes"] = len(values)
                group.create_variable(name, (f"{name}_bytes",), data=values).attrs["crc32"] = zlib.crc32(values.data)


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
        unpacker = Unpacker(contents["nodes"], arrays, saved_format)
        if contents["trees"]:
            from bayesreg.storage import draws

            unpacker.trees = [draws.rebuilt(unpacker.unpack(outline), path) for outline in contents["trees"]]
        return unpacker.unpack(contents["root"])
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
            if 0 < saved_format <= migrations.FORMAT:
                contents = [(group[name][:], group[name].attrs["crc32"]) for name in ("nodes", "arrays")]
    except (OSError, RuntimeError, LookupError, ValueError, TypeError) as error:
        raise _damaged(path) from error
    if saved_format < 1:
        raise foreign
    if saved_format > migrations.FORMAT:
        raise ValueError(
            f"{path} was saved by a newer bayesreg ({attrs.get('version', 'version unknown')}), in format "
            f"{saved_format}; this one reads formats up to {migrations.FORMAT}. Upgrade bayesreg to open it."
        )
    if any(zlib.crc32(values.data) != checksum for values, checksum in contents):
        raise _damaged(path)
    return saved_format, contents[0][0], contents[1][0]


def _damaged(path: Path) -> ValueError:
    return ValueError(
        f"{path} is truncated or damaged, so the fit cannot be read. Copy it again, or save the fit anew."
    )
