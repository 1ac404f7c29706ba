import pytest

from tests.drill.drill import FAULTS, drill
from tests.drill.stores import STORES


@pytest.mark.slow
@pytest.mark.parametrize("store", STORES)
def test_no_effect_is_repeated_or_lost_and_only_a_kill_leads_to_a_question(store, tmp_path):
    tally = drill(tmp_path, store, faults=len(FAULTS), seed=0, days=5, longest_outage=1)
    assert [tally[fault] for fault in FAULTS] == [1] * len(FAULTS)
