import numpy as np
import pandas as pd
import pytest

import pcfmix as pm
from tests.oracles import mix

GROUPS = [mix(300, [1, 1], [0, 5], [1, 1], seed) for seed in range(3)]


@pytest.mark.parametrize("joint", [False, True])
def test_values_that_are_set_aside_are_counted_and_noted(joint):
    floored, holed = GROUPS[0].clip(-0.5), np.r_[GROUPS[1], np.nan]
    fits = pm.fit_many([floored, holed, ["a", "b"]], 2, joint=joint)
    np.testing.assert_array_equal(fits.set_aside, [(floored == -0.5).sum(), 0, np.nan])
    assert "1 of the groups had values set aside" in fits.notes[0]
    assert fits.table()["set_aside"][0] == fits.to_dict()["groups"][0]["set_aside"] > 0
    assert fits.ok.tolist() == [True, True, False] and "text" in fits.reasons[2]


def test_a_joint_fit_refuses_a_range_of_k_and_its_report_names_it(tmp_path):
    with pytest.raises(pm.InputError, match="not a range"):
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
