"""A small survey, written as a table and a card."""

import numpy as np
import tomli_w

import lfbayes as lfb

CSV = "name,S,z\na,12.5,0.5\nb,3,1.25\nc,40,\n"
COLUMNS = {"id": "name", "flux": {"column": "S", "unit": "mJy"}, "z": "z"}
DESCRIPTION = {
    "name": "deep",
    "area": "2 deg2",
    "band": {"kind": "radio", "frequency": "1.4 GHz"},
    "selection": [{"kind": "flux_limit", "lower": "1 mJy"}],
}


def write_toml(path, keys):
    path.write_text(tomli_w.dumps(keys), encoding="utf-8")
    return path


def write_card(folder, content=CSV, survey=None, **catalogue):
    """A card whose table has this text or these bytes. With None, the catalogue's keys name the file."""
    if content is not None:
        (folder / "table.csv").write_bytes(content.encode() if isinstance(content, str) else content)
    section = {"file": "table.csv", "columns": COLUMNS} | catalogue
    return write_toml(folder / "card.toml", DESCRIPTION | (survey or {}) | {"catalogue": section})


def read(folder, content=CSV, survey=None, **catalogue):
    return lfb.Survey.from_card(write_card(folder, content, survey, **catalogue))


def cells(survey, name):
    """A column as floats, with NaN in its empty cells."""
    return np.ma.filled(survey.catalogue[name].data.astype(float), np.nan)


def outcomes(sample, name):
    return {outcome: rows for survey, outcome, rows in sample.accounting.iterrows() if survey == name}
