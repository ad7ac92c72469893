"""Writes the current format version's fixtures: `python -m tests.store.make_fixtures`. Keep those of older versions."""

import json
from pathlib import Path

import foldwise as fw
from foldwise.store.archive import FORMAT_VERSION
from tests.store.models import NEW, boosted_model, linear_model

FIXTURES = Path(__file__).parent / "fixtures"

if __name__ == "__main__":
    for name, model in {"linear": linear_model(), "boosted": boosted_model()}.items():
        path = FIXTURES / f"version-{FORMAT_VERSION}-{name}.fw"
        fw.save(model, path)
        path.with_suffix(".json").write_text(json.dumps(model.predict_proba(NEW)[:, 1].tolist(), indent=0) + "\n")
