import copy
import pickle

import pytest

from foldwise.errors import FoldwiseError, Message, for_commands, option


@pytest.mark.parametrize(
    ("named", "keyword", "flag"),
    [
        (option("test_from"), "test_from=", "--test-from"),
        (option("force", True), "force=True", "--force"),
        (option("text", "a b"), "text='a b'", "--text 'a b'"),
        (option("trusted", ["a.B", "c.D"]), "trusted=['a.B', 'c.D']", "--trusted a.B --trusted c.D"),
        (Message("stale_after=None", "--allow-stale"), "stale_after=None", "--allow-stale"),
    ],
)
def test_an_option_is_a_keyword_in_python_and_a_flag_in_commands(named, keyword, flag):
    error = FoldwiseError("Step: " + FoldwiseError("pass " + named + ".").message)
    for same in (error, copy.deepcopy(error), pickle.loads(pickle.dumps(error))):
        assert str(same) == f"Step: pass {keyword}."
        assert for_commands(same.message) == f"Step: pass {flag}."


def test_a_users_text_that_looks_like_an_option_stays_as_it_is():
    assert for_commands({"fix": ["Column ' time= ': pass " + option("id")]}) == {"fix": ["Column ' time= ': pass --id"]}


def test_audit_reads_na_as_missing_and_not_as_a_class(foldwise, tmp_path):
    rows = [("NA" if n % 7 == 0 else ["no", "yes"][n % 2], ["NA", "paid"][n % 2], n % 3) for n in range(210)]
    (tmp_path / "rows.csv").write_text("y,claim,other\n" + "".join(f"{y},{claim},{x}\n" for y, claim, x in rows))
    printed = foldwise("audit rows.csv --target y", exits=1)
    assert "Audit of 180 rows" in printed
    assert "leak: claim" in printed
