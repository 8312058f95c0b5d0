"""A model in WebAssembly, called from Node.js through its ES module."""

import json
import shutil
import subprocess

import numpy as np
import pandas as pd
import pytest

import treecomp
from tests.exporters.test_wheels import PLAN, SMALL, customers
from tests.forests import ZOO, assert_same_bits
from tests.test_zoo import CASES, MATCHING, rows_of

pytestmark = pytest.mark.skipif(not shutil.which("node"), reason="needs Node.js")


def in_node(folder, rows, expression):
    """The rows are JavaScript, as JSON has no NaN."""
    (folder / "run.mjs").write_text(
        f'import * as churn from "./churn.mjs"; const model = await churn.load(); const rows = {json.dumps(rows)};'
        "const spelled = (x) => (typeof x === 'number' && !Number.isFinite(x) ? String(x) : x);"
        "const plain = (_, x) => (ArrayBuffer.isView(x) ? Array.from(x) : spelled(x));"
        "const caught = (call) => { try { call(); } catch (error) { return error.message; } };"
        f"console.log(JSON.stringify({expression}, plain));"
    )
    return json.loads(subprocess.check_output(["node", folder / "run.mjs"]))


@pytest.mark.parametrize(
    "name", [*MATCHING[::5], "cat12_absent_classes", "lgb47_cat_ordered", "xgb34_expectiles", "lgb47_linear"]
)
def test_margins_have_the_librarys_bits(name, tmp_path):
    source, X = ZOO / name / CASES[name]["model"], rows_of(name)
    treecomp.export(source, tmp_path / "churn.wasm")
    model = treecomp.compile(source)
    if isinstance(X, pd.DataFrame) and name != "xgb21_cat_frame" and model.forest.columns.is_placed:
        rows, given = X.astype(object).where(X.notna(), None).to_numpy().tolist(), "rows"
    else:
        X = (
            X.apply(lambda x: x.cat.codes.replace(-1, np.nan) if x.dtype == "category" else x)
            if hasattr(X, "apply")
            else X
        )
        X = np.asarray(X, np.float64)
        rows, given = X.tolist(), "rows" if model.forest.columns.hashed else "Float64Array.from(rows.flat())"
    calls = f"[model.predictRaw({given}), model.predict({given}), model.predictProba?.({given})]"
    margins, predictions, probabilities = in_node(tmp_path, rows, calls)

    expected = model.predict_raw(X).ravel()
    assert_same_bits(np.array(margins, expected.dtype), expected)
    if model.classes_ is None:
        np.testing.assert_allclose(np.array(predictions, float), model.predict(X).ravel(), rtol=1e-6, atol=1e-6)
    else:
        assert predictions == model.predict(X).ravel().tolist()
        np.testing.assert_allclose(probabilities, model.predict_proba(X).ravel(), rtol=1e-6, atol=1e-7)


def test_a_pipeline_takes_objects_and_names_what_is_wrong_with_them(tmp_path):
    X, pipeline = customers()
    X = pd.concat([X] * 4)  # more than a block
    treecomp.export(pipeline, tmp_path / "churn.wasm")
    calls = """[
        churn.columns, model.predictProba(rows), model.predictOne(rows[0]),
        caught(() => model.predictOne({spend: 1})),
        caught(() => model.predictOne([1, "gold"])),
        caught(() => model.predictOne(["1", "free"])),
        caught(() => model.predict(new Float64Array(3))),
    ]"""
    columns, probabilities, label, *messages = in_node(tmp_path, X.to_dict("records"), calls)
    assert (columns, label) == (["spend", PLAN], pipeline.predict(X)[0])
    assert probabilities == pipeline.predict_proba(X).ravel().tolist()
    causes = ["lacks column", "never saw", "takes numbers there", "no whole number of rows"]
    assert all(cause in message for cause, message in zip(causes, messages, strict=True))


def test_no_file_of_the_users_is_replaced(tmp_path):
    treecomp.export(SMALL, tmp_path / "churn.wasm")
    assert json.loads((tmp_path / "package.json").read_text())["engines"] == {"node": ">=26"}
    (tmp_path / "package.json").write_text("mine")
    treecomp.export(SMALL, tmp_path / "churn.wasm")
    (tmp_path / "churn.mjs").write_text("mine")
    with pytest.raises(treecomp.InputError, match=r"churn\.mjs would be replaced"):
        treecomp.export(SMALL, tmp_path / "churn.wasm")
    assert (tmp_path / "package.json").read_text() == (tmp_path / "churn.mjs").read_text() == "mine"
