"""Shared libraries: for each system from any host, and for languages that read no header."""

import json
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest

import treecomp
from tests.exporters.test_wheels import PLAN, SMALL, customers


@pytest.mark.skipif(not shutil.which("rustc"), reason="needs Rust")
def test_rust_learns_all_that_it_needs_from_the_library(tmp_path):
    _, pipeline = customers()
    treecomp.export(pipeline, tmp_path / "libchurn.so", name="churn", target="x86-64")
    program = Path(__file__).with_name("load_library.rs")
    linking = ["-L", tmp_path, "-l", "churn", "-C", f"link-arg=-Wl,-rpath,{tmp_path}"]
    subprocess.run(["rustc", program, "-o", tmp_path / "program", *linking], check=True)
    *texts, margins = subprocess.check_output(tmp_path / "program", encoding="utf-8").split("|")
    assert texts == ["float64", "spend", PLAN, "free", "it's \\ pro", "leaves", "stays"]
    assert json.loads(margins) == treecomp.compile(pipeline).predict_raw(np.ones((1, 2)))[0].tolist()


@pytest.mark.parametrize(
    ("file", "target", "signature"),
    [
        ("churn.dylib", "aarch64", b"\xcf\xfa\xed\xfe\x0c\0\0\x01"),
        ("churn.dylib", "x86-64-macos", b"\xcf\xfa\xed\xfe\x07\0\0\x01"),
        ("churn.dll", "x86-64", b"PE\0\0\x64\x86"),
        ("churn.dll", "aarch64", b"PE\0\0\x64\xaa"),
        ("churn.so", "aarch64", b"\x03\0\xb7\0\x01\0\0\0"),
    ],
)
def test_a_library_has_its_systems_format_and_cpu(file, target, signature, tmp_path):
    treecomp.export(SMALL, tmp_path / file, name="churn", target=target)
    library = (tmp_path / file).read_bytes()
    assert signature in library[:256]
    assert b"scratch_bytes" in library


@pytest.mark.parametrize(("file", "target"), [("a.dll", "x86-64-macos"), ("a.so", "cortex-m0"), ("a.wasm", "aarch64")])
def test_a_file_that_does_not_suit_its_target_is_refused(file, target, tmp_path):
    with pytest.raises(treecomp.InputError, match=Path(file).suffix):
        treecomp.export(SMALL, tmp_path / file, target=target)
