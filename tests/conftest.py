import functools
from collections import Counter
from pathlib import Path

import pytest

import treecomp
from treecomp.choices import STRATEGIES

TESTS = Path(__file__).parent

# `make test` leaves out what is marked `slow`, to stay under three minutes on two cores. `make test-all` runs that too.
# These files are slow throughout: they need Java, an emulator, a package index, or many new processes.
SLOW_FILES = [
    "exporters/test_devices.py",
    "exporters/test_libraries.py",
    "exporters/test_wheels.py",
    "test_clusters.py",
    "test_forks.py",
    "test_install.py",
    "platforms/test_platform.py",
]
# Each case of these takes several seconds.
SLOW_TESTS = [
    "test_a_closed_pipe_ends_quietly",
    "test_a_forest_scores_like_scikit_learns_and_its_out_of_bag_score_tracks_that",
    "test_a_full_disk_harms_no_file",
    "test_a_killed_process_harms_no_file",
    "test_a_million_calls_leak_neither_memory_nor_references",
    "test_a_pages_python_examples_run_in_order",
    "test_base_scores_go_through_the_link_to_the_last_bit",
    "test_base_margins_follow_their_rows_through_threads_and_pieces",
    "test_every_zoo_model_gives_its_librarys_bits_cleanly",
    "test_large_models_get_wider_fields",
    "test_lightgbms_estimators",
    "test_long_lists_and_calls_with_keywords_never_take_the_general_path",
    "test_lossy_margins_keep_within_their_bound_and_scores_follow_them",
    "test_many_threads_compile_at_once",
    "test_random_graphs_answer_as_onnx_runtime_or_are_refused",
    "test_values_and_bias_are_the_shap_packages",
]
# In these files and folders, one case in so many of each test is quick, starting with the first. The numbers are
# primes, so that the cases picked run through every back-end and strategy.
QUICK_ONE_IN = {
    "cli": 7,
    "differential": 11,
    "exporters": 17,
    "importers/test_catboost.py": 11,
    "importers/test_lightgbm.py": 17,
    "importers/test_sklearn.py": 17,
    "importers/test_xgboost.py": 17,
    "ir/test_file.py": 5,
    "lowering": 23,
    "passes": 7,
    "pipelines": 19,
    "predict": 11,
    "rows": 5,
    "test_zoo.py": 37,
    "train": 5,
}


@pytest.hookimpl(tryfirst=True)  # before `-m` selects
def pytest_collection_modifyitems(items):
    earlier_cases = Counter()
    for item in items:
        test = item.path, item.originalname
        if _is_slow(item, case_number=earlier_cases[test]):
            item.add_marker(pytest.mark.slow)
        earlier_cases[test] += 1


def _is_slow(item, case_number):
    if item.originalname in SLOW_TESTS or any(item.path == TESTS / name for name in SLOW_FILES):
        return True
    return any(item.path.is_relative_to(TESTS / name) and case_number % step for name, step in QUICK_ONE_IN.items())


@pytest.fixture(params=["llvm", "c"])
def backend(request):
    return request.param


@pytest.fixture(params=STRATEGIES)
def strategy(request):
    return request.param


_BUILDS = [f"{backend}-{strategy}" for backend in ("llvm", "c") for strategy in STRATEGIES]


@pytest.fixture(params=[name for name in _BUILDS if name != "c-auto"])
def build(request):
    """`treecomp.compile`, once for each back-end and strategy. `auto` only joins two of those in one kernel."""
    backend, strategy = request.param.split("-")
    return functools.partial(treecomp.compile, backend=backend, strategy=strategy)
