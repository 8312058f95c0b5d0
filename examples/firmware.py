"""From training to firmware that runs on an emulated Cortex-M0: python -m examples.firmware"""

import tempfile
from pathlib import Path

from sklearn.datasets import load_wine
from sklearn.model_selection import train_test_split

import treecomp
from examples.board import Board, build
from treecomp.train import RandomForestClassifier

wines = load_wine(as_frame=True)
readings = (wines.data[["alcohol", "flavanoids", "color_intensity"]] * 100).round().astype("int16")
X, X_test, y, y_test = train_test_split(readings, wines.target_names[wines.target], random_state=0)
forest = RandomForestClassifier(15, max_depth=5, random_state=0).fit(X, y)

with tempfile.TemporaryDirectory() as folder:
    report = treecomp.export(
        forest, Path(folder, "wine.h"), name="wine", input="int16", precision="fixed16", self_test=True
    )
    build(
        "cortex-m0", [Path(__file__).with_suffix(".c")], Path(folder, "wine.elf"), "sort_wine", ["-Os", f"-I{folder}"]
    )
    board = Board("cortex-m0", Path(folder, "wine.elf"))

found = forest.classes_[[board.call(board.entry, board.put(row.tobytes())) for row in X_test.to_numpy()]]
print(f"Flash: {board.flash_bytes:,} bytes. Stack: {board.stack_bytes} bytes. Error bound: {report.error_bound:.1e}.")
print(f"The board agrees with Python on {sum(found == forest.predict(X_test))} of {len(found)} wines.")
print(f"It is right about {sum(found == y_test)}.")
