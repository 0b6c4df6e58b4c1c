"""The schema is the format: it changes only with the format's number, and the manual has all of it."""

import dataclasses
import inspect
import json
import re
import runpy
from pathlib import Path

import pytest

from bayesreg.storage import files, load, registry, save
from bayesreg.storage.schema import FORMAT, SCHEMA, Entry, Record
from bayesreg.terms import Beta

script = runpy.run_path(str(Path(__file__).with_name("write_fixtures.py")))
CLASSES = [name for name, entry in SCHEMA.items() if entry.home]


def test_the_schema_is_the_one_recorded_for_this_format():
    recorded = json.loads((script["FIXTURES"] / f"format{FORMAT}-schema.json").read_text())
    assert script["layout"]() == recorded, "A change of the schema needs a new FORMAT: see docs/saved-fits.md."


@pytest.mark.parametrize("name", CLASSES)
def test_an_entry_finds_its_class_and_lists_all_its_arguments(name):
    cls, entry = registry.class_of(name), SCHEMA[name]
    assert registry.name_of(cls) == name
    arguments, listed = set(inspect.signature(cls).parameters), set(entry.attributes.values())
    if entry.spelled is not None:
        assert arguments == listed if dataclasses.is_dataclass(cls) else arguments <= listed


def test_the_manual_names_every_record_and_each_field_of_a_section():
    manual = (Path(__file__).parents[2] / "docs" / "saved-fits.md").read_text()
    named = set(re.findall(r"[\w.]+", " ".join(re.findall(r"`([^`\n]+)`", manual))))
    for name, entry in SCHEMA.items():
        assert {name, name.partition(".")[2]} & named if entry.home else {name, *entry.attributes} <= named, name


def test_an_attribute_can_be_renamed_without_changing_the_file(tmp_path, monkeypatch):
    @dataclasses.dataclass
    class Renamed:
        successes: float
        b: float
        upper: float

    save(Beta(2, 30), tmp_path / "fit.nc")
    monkeypatch.setitem(SCHEMA, "term.Beta", Entry("elsewhere.Renamed", "a=successes b upper"))
    monkeypatch.setattr(registry, "class_of", lambda name: Renamed)
    assert load(tmp_path / "fit.nc") == Renamed(2, 30, 1.0)


@pytest.mark.parametrize(
    "record",
    [
        Record("term.Beta", {"a": 1.0}),
        Record("term.Beta", {"a": 1.0, "b": 1.0, "c": 1.0}),
        Record("kernel.Gaussian", {"other attributes": {"bind": 1}}),
        Record("kernel.Gaussian", {"other attributes": {"__class__": 1}}),
        Record("fit.sites", {"precision": 1.0}),
    ],
    ids=["a field missing", "a field too many", "a method hidden", "a special name", "part of a section"],
)
def test_a_record_that_breaks_the_schema_is_called_damaged(record, tmp_path):
    (tmp_path / "fit.nc").write_bytes(files.image_of(record).getvalue())
    with pytest.raises(ValueError, match="damaged"):
        load(tmp_path / "fit.nc")
