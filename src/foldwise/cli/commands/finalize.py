"""`foldwise finalize`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from foldwise.cli.flags import importing
from foldwise.cli.terminal import Terminal, show
from foldwise.workflow.options import LoadOptions


def finalize_command(
    run: Annotated[str, Argument(help="The folder that fit wrote.")],
    *,
    force: Annotated[bool, Option("--force", help="Score even if the rows have scored another model.")] = False,
    trust: LoadOptions,
) -> None:
    """Score the locked test rows once, then refit on all rows."""
    with importing():
        from foldwise.evaluate.result import with_error
        from foldwise.store.archive import MODEL
        from foldwise.workflow.finalizing import finalize_folder, has_since_scored_another
        from foldwise.workflow.remarks import about_sample, caveat_lines
        from foldwise.workflow.run_folder import check_same_run, read_contents

    contents = read_contents(run)
    if contents.test:
        check_same_run(run, contents)
        show(f"{run} is already final. {contents.test['summary']}")
        if has_since_scored_another(run, contents):
            show("The rows have since scored another model, so the better of the two figures is optimistic.")
        show(*caveat_lines(contents))
        return
    # The score is shown only once the record of it is on disk.
    contents = finalize_folder(run, force, trust, Terminal())
    assert contents.test is not None
    show(f"{contents.test['summary']} Cross-validation gave {with_error(contents.score, contents.error)}.")
    if contents.threshold:
        show(contents.threshold["summary"])
    size = contents.test.get("refitted_on")
    show(about_sample(size) if size else f"{Path(run) / MODEL} is now fitted on all rows.", *caveat_lines(contents))
