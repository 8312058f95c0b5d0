"""A model for JavaScript: a WebAssembly module, and an ES module with types that loads it and reads rows."""

import json
from pathlib import Path
from urllib.parse import quote

from treecomp.backends import linking
from treecomp.backends.platforms import WEB
from treecomp.backends.templates import render
from treecomp.choices import InputName, StrategyName
from treecomp.exporters.literals import spell_javascript
from treecomp.forks import delaying_forks
from treecomp.ir import Forest
from treecomp.ir.answers import Answer
from treecomp.kernel.builder import CACHE_LINE
from treecomp.kernel.types import number_of
from treecomp.lowering import abi
from treecomp.lowering.blocks import BLOCK_ROWS
from treecomp.lowering.portable import lower_portable


@delaying_forks()
def web_files(
    path: Path, forest: Forest, name: str, strategy: StrategyName, input: InputName, mark: str
) -> dict[Path, bytes]:
    """`mark` goes into each text file's opening comment. A `package.json` that is there already is its owner's."""
    kernel = lower_portable([forest], strategy, WEB.targets, [number_of(input)])
    facts = {
        "forest": forest,
        "answers": abi.answers_of(forest),
        "Answer": Answer,
        "kernel": kernel,
        "parameters": [parameter.name for parameter in kernel.entries[0].parameters],
        "input": input,
        "wasm_url": f"./{quote(path.name)}",
        "block_rows": BLOCK_ROWS,
        "alignment": CACHE_LINE,
        "mark": mark,
        "js": spell_javascript,
    }
    module = path.with_suffix(".mjs")
    contents = {
        path: linking.wasm_module(kernel),
        module: render("module.mjs.j2", **facts).encode("ascii"),
        path.with_suffix(".d.mts"): render("module.d.mts.j2", **facts).encode("ascii"),
    }
    manifest = path.with_name("package.json")
    if not manifest.exists():
        fields = {
            "name": name.lower(),
            "version": "1.0.0",
            "type": "module",
            "exports": f"./{module.name}",
            "engines": {"node": ">=26"},
        }
        contents[manifest] = (json.dumps(fields, indent=2) + "\n").encode("ascii")
    return contents
