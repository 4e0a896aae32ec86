import pytest

from bitgrove.errors import OptionError
from bitgrove.loops.driver import Driver, Pass
from bitgrove.targets.passes import check_pass_settings
from tests.loops.support import PLAIN


def append(text, context):
    context.counters["runs"] += 1
    return text + context.options["suffix"]


APPEND = Pass("append", append, {"suffix": "!"})


def test_options_counters_and_dumps():
    driver = Driver(PLAIN, {"append.suffix": "?"})
    assert driver.run([APPEND], "a", dump=str.upper) == "a?"
    assert driver.counters == {"append.runs": 1}
    assert [report.text for report in driver.reports] == ["A?"]


def test_a_pass_can_be_switched_off():
    assert Driver(PLAIN, {"append.enabled": False}).run([APPEND], "a") == "a"


def test_a_pass_runs_again_only_after_another_has_changed_the_program():
    upper = Pass("upper", lambda text, _: text.upper())
    assert Driver(PLAIN).run([APPEND, APPEND, upper, APPEND], "a") == "A!!"


def test_a_failure_names_its_pass():
    def verify(text):
        assert "!" not in text

    with pytest.raises(AssertionError) as failure:
        Driver(PLAIN).run([APPEND], "a", verify=verify)
    assert failure.value.__notes__ == ["in the pass append"]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"vectorize.enabled": False}, "unknown pass 'vectorize'"),
        ({"tree-level-cache.depth": 3}, "takes enabled, levels"),
        ({"tree-level-cache.levels": True}, "must be of type int"),
    ],
)
def test_bad_settings_are_refused(settings, message):
    with pytest.raises(OptionError, match=message):
        check_pass_settings(settings)
