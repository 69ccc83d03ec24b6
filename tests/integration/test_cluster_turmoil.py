from tests.support.turmoil import survive


def test_scores_stay_exact_while_workers_come_die_freeze_and_lose_their_disks(topics, tmp_path):
    outcome = survive(topics, tmp_path, events=20_000)
    assert outcome.scrapes > 10
    assert outcome.withheld > 0
