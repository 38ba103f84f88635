"""Running a user's Python file as a module, with some of its constants overridden."""

import ast
import itertools
import sys
import tokenize
from pathlib import Path
from types import ModuleType

_numbers = itertools.count()


def _assigned(statement: ast.stmt) -> set[str]:
    if not isinstance(statement, ast.Assign | ast.AnnAssign | ast.AugAssign):
        return set()
    names = (node for node in ast.walk(statement) if isinstance(node, ast.Name))
    return {name.id for name in names if isinstance(name.ctx, ast.Store)}


def load(path: str | Path, overrides: dict[str, str]) -> ModuleType:
    """Each override is Python source. It takes effect right after every top-level assignment to its
    name, so that constants which are computed from it follow."""
    with tokenize.open(path) as file:
        tree = ast.parse(file.read(), str(path))
    body: list[ast.stmt] = []
    for statement in tree.body:
        body.append(statement)
        for name in _assigned(statement) & overrides.keys():
            override = ast.parse(f"{name} = {overrides[name]}", f"--set {name}").body[0]
            for node in ast.walk(override):
                ast.copy_location(node, statement)
            body.append(override)
    tree.body = body
    # Triton and dataclasses look a function's module up by its name.
    module = ModuleType(f"{Path(path).stem}_{next(_numbers)}")
    module.__file__ = str(Path(path).absolute())
    sys.modules[module.__name__] = module
    if (folder := str(Path(module.__file__).parent)) not in sys.path:
        sys.path.append(folder)
    exec(compile(tree, module.__file__, "exec", dont_inherit=True), vars(module))
    return module
