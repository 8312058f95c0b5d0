import pytest
from click.testing import CliRunner

from tests.train.tables import churn
from treecomp.cli import main
from treecomp.train import RandomForestClassifier


@pytest.fixture(scope="session")
def customers():
    X, y = churn(300)
    return X.drop(columns="store").assign(id=[f"{i:05}" for i in range(300)], left=y)


@pytest.fixture(scope="session")
def forest(customers):
    return RandomForestClassifier(5, random_state=0).fit(customers.drop(columns=["id", "left"]), customers["left"])


@pytest.fixture
def run(tmp_path, monkeypatch, customers, forest):
    """Runs a command in a folder that holds rows.csv and model.treecomp."""
    monkeypatch.chdir(tmp_path)
    customers.to_csv("rows.csv", index=False)
    forest.forest_.save("model.treecomp")

    def run(command, *more, status=0, **options):
        done = CliRunner().invoke(main, [*command.split(), *map(str, more)], catch_exceptions=False, **options)
        assert done.exit_code == status, done.output
        return done.stderr if status and done.stderr else done.stdout

    return run
