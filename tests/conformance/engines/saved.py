import foldwise as fw
from tests.conformance.suite import Engine


def through_a_file(recipe, frame, request):
    path = request.getfixturevalue("tmp_path") / "recipe.fw"
    fw.save(recipe, path)
    return fw.load(path, tables=recipe.tables).transform(frame)


ENGINES = {"saved": Engine(through_a_file)}
