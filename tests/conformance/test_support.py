from tests.conformance.support import PAGE, page


def test_the_table_of_steps_is_current():
    assert PAGE.read_text() == page(), "run python -m tests.conformance.support"
