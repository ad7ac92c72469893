import foldwise as fw
from tests.conformance.cases.own_code import FUNCTIONS
from tests.conformance.suite import Engine


def through_a_file(recipe, frame, request):
    path = request.getfixturevalue("tmp_path") / "recipe.fw"
    fw.save(recipe, path)
    return fw.load(path, tables=recipe.tables, functions=FUNCTIONS, trusted=["numpy.dtype"]).transform(frame)


ENGINES = {"saved": Engine(through_a_file)}
