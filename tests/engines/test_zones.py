from datetime import datetime

import numpy as np
import polars as pl
import pytest

import foldwise as fw
from foldwise.engines.sources import open_source
from foldwise.engines.zones import local_time, local_time_by_lookup, rules, zone_name
from foldwise.program.builders import from_input
from foldwise.program.clock import microseconds, moment_at
from foldwise.program.node import Input
from foldwise.program.operations import Type
from foldwise.program.program import Program

ZONES = ["America/Vancouver", "Africa/Casablanca", "Europe/Dublin", "Australia/Lord_Howe", "Asia/Gaza", "-03:30"]


def instants(zone):
    """Random ones from the year 2 to 9998, and those on either side of some changes of the clocks."""
    random = np.random.default_rng(0)
    seconds = np.concatenate([random.integers(-6e10, 2.5e11, 3000), random.integers(-3e9, 6e9, 3000)])
    half_hours = microseconds(datetime(2024, 3, 9)) / 1e6 + np.arange(1500) * 1800
    return np.concatenate([seconds // 64 * 64, half_hours, half_hours - 1]) * 1e6


@pytest.mark.parametrize("zone", ZONES)
def test_local_times_are_those_of_zoneinfo(zone):
    micros = instants(zone)
    expected = [microseconds(moment_at(x, Type.INSTANT).astimezone(rules(zone)).replace(tzinfo=None)) for x in micros]
    np.testing.assert_array_equal(local_time(np.append(micros, np.nan), zone), [*expected, np.nan])
    by_lookup = local_time_by_lookup(from_input(Input("x", Type.NUMBER)), zone).retyped(Type.NUMBER)
    found = open_source(pl.DataFrame({"x": micros}), {}).run(Program(("x",), (by_lookup,)), "numpy", [])
    np.testing.assert_array_equal(found[:, 0], expected)


def test_java_spellings_of_a_zone_are_known():
    spellings = ["GMT+08:00", "UTC+8", "+0800", "GMT-3:30", "Etc/UTC", "Z", "GMT", "+00:00", "Etc/GMT+8"]
    assert list(map(zone_name, spellings)) == [*["+08:00"] * 3, "-03:30", *["UTC"] * 4, "Etc/GMT+8"]
    with pytest.raises(fw.FoldwiseError, match="not a time zone"):
        rules("../zones")
