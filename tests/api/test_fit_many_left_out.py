import numpy as np
import pandas as pd
import pytest

import pcfmix as pm
from tests.notes import codes, note
from tests.oracles import mix

GROUPS = [mix(300, [1, 1], [0, 5], [1, 1], seed) for seed in range(3)]


@pytest.mark.parametrize("joint", [False, True])
def test_values_that_are_set_aside_are_counted_and_noted(joint):
    coded, holed = np.r_[GROUPS[0], [-999] * 40], np.r_[GROUPS[1], np.nan]
    fits = pm.fit_many([coded, holed, ["a", "b"]], 2, joint=joint)
    np.testing.assert_array_equal(fits.set_aside, [40, 0, np.nan])
    assert codes(fits)[0] == "set_aside" and note(fits, "set_aside").startswith("1 of ")
    assert fits.table()["set_aside"][0] == fits.to_dict()["groups"][0]["set_aside"] > 0
    assert fits.ok.tolist() == [True, True, False] and "text" in fits.reasons[2]


def test_a_joint_fit_refuses_a_range_of_k_and_its_report_names_it(tmp_path):
    with pytest.raises(pm.InputError, match="a range of k cannot"):
        pm.fit_many(GROUPS, range(1, 4), joint=True)
    pm.plot.report(pm.fit_many(GROUPS, 2, joint=True)[0], tmp_path / "group.html")
    assert "joint=True" in (tmp_path / "group.html").read_text("utf-8")


def test_a_batch_keeps_its_columns_name():
    values = pd.Series(np.concatenate(GROUPS), name="mass")
    assert pm.fit_many(values, 2, groups=np.arange(900) // 300).names == ("mass",)


@pytest.mark.parametrize("sample", ["12d", "17d"])
def test_heaps_on_simple_photon_ratios_are_not_chosen_as_populations(real_data, sample):
    table = pd.read_csv(real_data / "smfret.csv")
    assert pm.fit(table["E"][table["sample"] == sample]).sigmas.min() > 0.02


@pytest.mark.parametrize("joint", [False, True])
def test_each_share_in_no_component_is_in_the_overview_table_and_json(joint):
    r = np.random.default_rng(0)
    two = r.normal(4 * (r.random((3, 400)) < 0.4), 1)
    groups = [np.r_[two[0], r.uniform(-200, 200, 50)], np.r_[two[1], [-999] * 100], two[2], []]
    fits = pm.fit_many(groups, 2, joint=joint)
    assert fits.background[0] == fits[0].background == pytest.approx(50 / 450, abs=0.02)
    assert fits.background[2] < 0.002 and np.isnan(fits.background[3])
    assert fits.set_aside_share[1:3].tolist() == [0.2, 0]
    table, entries = fits.table(), fits.to_dict()["groups"]
    for name in ("background", "set_aside_share"):
        shares = getattr(fits, name)[:3].tolist()
        assert table[name][:6:2].tolist() == [entry[name] for entry in entries[:3]] == shares
    assert f"{100 * fits.background[0]:.3g}%" in repr(fits) and "20%" in repr(fits)
