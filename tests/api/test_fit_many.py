"""The forms of data that a batch takes, its bad rows, and what its result offers."""

import _thread
import json
import pickle
import threading

import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

import pcfmix as pm
from pcfmix._util import progress as running
from pcfmix.cli.main import app
from pcfmix.data import groups
from tests.notes import codes, note

ROWS = pm.Mixture([0, 5]).sample(600, np.random.default_rng(3)).reshape(3, 200)
NAMES = ["=1+1", "007", "b"]
LONG = pd.DataFrame({"x": ROWS.T.ravel(), "name": NAMES * 200})


@pytest.fixture(scope="module")
def fits():
    return pm.fit_many(dict(zip(NAMES, ROWS, strict=True)), 2)


@pytest.mark.parametrize("k", [2, None])
def test_a_constant_row_and_an_empty_one_have_reasons_and_harm_no_other(k):
    """Row 20 of the hard inputs."""
    spoilt = np.insert(ROWS, [1, 2, 3], [[7.0], [np.nan], [np.inf]], axis=0)
    fits, clean = pm.fit_many(spoilt, k), pm.fit_many(ROWS, k)
    assert fits.ok.tolist() == [True, False] * 3
    for reason, word in zip(fits.reasons[1::2], ("constant", "missing", "infinite"), strict=True):
        assert word in reason
    for field in ("weights", "means", "sigmas"):
        np.testing.assert_array_equal(getattr(fits, field)[::2], getattr(clean, field))
        np.testing.assert_array_equal(
            getattr(fits.stderr, field)[::2], getattr(clean.stderr, field)
        )
        assert np.isnan(getattr(fits, field)[1::2]).all()
    with pytest.raises(pm.InputError, match="constant"):
        fits[1]
    assert [fit is not None for fit in fits] == fits.ok.tolist()
    assert "No fit for 1: the data are constant" in str(fits)
    assert json.loads(json.dumps(fits.to_dict(), allow_nan=False))["groups"][1]["means"] == []


def test_bad_entries_of_a_list():
    fits = pm.fit_many([[], ["a", "b"], [1.0], None, np.zeros((2, 2, 2)), ROWS[0]], 2)
    assert fits.ok.tolist() == [False] * 5 + [True]
    assert all(fits.reasons[:5])
    assert len(pm.fit_many([[]]).table()["group"]) == 1


def test_every_layout_gives_the_same(fits):
    wide = pd.DataFrame(ROWS, index=NAMES)
    padded = np.ma.masked_equal(np.hstack([ROWS, np.full((3, 5), -1.0)]), -1.0)
    labelled = [
        pm.fit_many(wide, 2),
        pm.fit_many(wide.reset_index(), 2),
        pm.fit_many(pd.Series(list(ROWS), index=NAMES), 2),
        pm.fit_many(LONG, 2, groups="name"),
    ]
    by_label = pm.fit_many(LONG.x, 2, groups=[10, 20, 30] * 200)
    unlabelled = [pm.fit_many(data, 2) for data in (ROWS.tolist(), np.asfortranarray(ROWS), padded)]
    for other in labelled:
        assert other["b"].loglik == fits["b"].loglik
    for other in [*labelled, by_label, *unlabelled]:
        assert sorted(other.loglik) == sorted(fits.loglik)
    assert by_label.group(30).loglik == by_label[-1].loglik == fits[2].loglik
    with pytest.raises(IndexError, match=r"\.group\(30\)"):
        by_label[30]


def test_values_without_a_label_are_counted():
    for labels in (["a", None] * 100, [1.0, np.nan] * 100, pd.array(["a", pd.NA] * 100)):
        fits = pm.fit_many(ROWS[0], 2, groups=labels)
        assert fits.n.tolist() == [100]
        assert codes(fits)[0] == "unlabelled" and note(fits, "unlabelled").startswith("100 values")


def test_the_result_is_its_own_and_can_be_pickled():
    rows = ROWS.copy()
    fits = pm.fit_many(rows, 2)
    np.testing.assert_array_equal(rows, ROWS)
    rows[:] = 0
    for kept in (fits, pickle.loads(pickle.dumps(fits))):
        assert kept[1].means == pytest.approx(fits.means[1], abs=1e-9)
        assert not kept.means.flags.writeable


def test_groups_with_several_columns():
    generator = np.random.default_rng(0)
    points = generator.normal(size=(400, 2)) + 6 * (generator.random((400, 1)) < 0.5)
    frame = pd.DataFrame(points, columns=["i", "q"]).assign(run=["a", "b"] * 200)
    fits = pm.fit_many(frame, 2, groups="run", shape="diag")
    assert fits.means.shape == fits.stderr.sigmas.shape == (2, 2, 2)
    np.testing.assert_allclose(fits.means[1], pm.fit(points[1::2], 2, shape="diag").means)
    assert fits["a"].names == ("i", "q")
    assert fits.table()["mean_q"].tolist() == fits.means[..., 1].ravel().tolist()
    assert "sigma_i" in str(fits)


@pytest.mark.parametrize(
    ("data", "options", "cause"),
    [
        (ROWS[0], {}, "groups"),
        ([], {}, "no groups"),
        (ROWS[0], {"groups": [1, 2]}, "one label for each"),
        (LONG, {"groups": "nome"}, "no column"),
        (ROWS, {"sample_weight": [1, 2]}, "shape"),
        (list(ROWS), {"errors": [[1], [2], [3]]}, "an array for each group"),
        ([ROWS[0], ROWS.T], {}, "same columns"),
        (ROWS, {"sigma": "wide"}, "sigma must be"),
        (ROWS, {"k": 0}, "k must be"),
        (ROWS, {"method": "moments"}, "needs k"),
        ([ROWS.T], {"window": (0, 1)}, "several columns"),
        (np.broadcast_to(0.0, (groups.MOST_GROUPS + 1, 500)), {}, "at most 10,000,000"),
        (np.broadcast_to(0.0, (10**6, 10**6)), {}, "at most 2,000,000,000 values"),
        (np.broadcast_to(0.0, 10**12), {"groups": [1]}, "at most 2,000,000,000 values"),
        (np.zeros((2 * 10**6, 1)), {"k": 64}, "at most 100,000,000"),
        (np.zeros((200_001, 1)), {"joint": True}, "at most 200,000 groups"),
        (np.zeros((5000, 1)), {"k": 64, "joint": True}, "at most 4,882 groups"),
        (np.zeros((3, 4, 0)), {}, "a row for each group"),
    ],
)
def test_what_no_group_could_use_is_refused(data, options, cause):
    with pytest.raises(pm.InputError, match=cause):
        pm.fit_many(data, **options)


def test_the_table_is_tidy_and_names_stay_text(fits, tmp_path):
    table = fits.to_pandas(verdicts=True)
    assert table.group.tolist() == np.repeat(NAMES, 2).tolist()
    assert table.component.tolist() == [1, 2] * 3
    assert table.mean_stderr.tolist() == fits.stderr.means.ravel().tolist()
    assert table.resolved.all()
    fits.save(tmp_path / "fits.csv")
    saved = pd.read_csv(tmp_path / "fits.csv", dtype={"group": str})
    assert saved.group[0] == "'=1+1"
    assert saved["mean"].tolist() == pytest.approx(table["mean"].tolist(), rel=1e-14)
    assert fits.to_dict(verdicts=True)["groups"][0]["resolved"] == [True, True]


def test_progress_is_drawn_only_on_request(capsys):
    pm.fit_many(ROWS, 2)
    assert capsys.readouterr() == ("", "")
    pm.fit_many(ROWS, 2, progress=True)
    out, err = capsys.readouterr()
    assert not out
    assert "100%  3 of 3 groups" in err


def test_an_interrupt_reaches_the_caller_and_stops_the_workers():
    released, workers, finished = threading.Event(), [], []

    def work(block, watch):
        workers.append(threading.current_thread())
        if block.start == 0:
            _thread.interrupt_main()
        released.wait(30)
        watch.advance(1)
        finished.append(block)

    with pytest.raises(KeyboardInterrupt):
        running.run_blocks(work, [range(i, i + 1) for i in range(100)], False)
    released.set()
    for worker in workers:
        worker.join(30)
    assert not finished


def test_the_command(fits, tmp_path):
    source, output = tmp_path / "long.csv", tmp_path / "fits.parquet"
    pd.concat([LONG, pd.DataFrame({"x": [1.0], "name": ["few"]})]).to_csv(source, index=False)

    def run(*arguments):
        return CliRunner().invoke(app, ["fit", str(source), *map(str, arguments)])

    found = json.loads(run("--by", "name", "-k", 2, "--json", "-o", output).stdout)["groups"]
    by_name = {entry["group"]: entry for entry in found}
    assert by_name["007"]["means"] == pytest.approx(fits["007"].means)
    assert "too few" in by_name["few"]["reason"]
    assert pd.read_parquet(output).group.tolist() == ["007", "007", "=1+1", "=1+1", "b", "b", "few"]
    assert "3 of 4 groups fitted. Chosen: k = 2 in 3." in run("--by", "name", "-k", "1-3").stdout
    for wrong in (["--joint"], ["-o", output], ["--by", "name", "-o", source], ["--by", "nome"]):
        assert run(*wrong).exit_code == 2


def test_the_command_fits_jointly(tmp_path):
    LONG.to_csv(tmp_path / "long.csv", index=False)
    command = ["fit", str(tmp_path / "long.csv"), "--by", "name", "-k", "2", "--joint", "--json"]
    found = json.loads(CliRunner().invoke(app, command).stdout)["groups"]
    assert found[0]["means"] == found[2]["means"] == pytest.approx([0, 5], abs=0.3)
    assert found[0]["weights"] != found[2]["weights"]
