import re
import subprocess

import pytest
from networks import SMALL

from polyplus import tools
from polyplus.hdl import export
from polyplus.sim import builds


@pytest.fixture(scope="module")
def written(tmp_path_factory):
    return export.write_accelerator(SMALL, tmp_path_factory.mktemp("verilog"))


def test_the_written_verilog_is_what_cocotb_checks(written):
    assert written.read_text() == builds.accelerator_verilog(SMALL).read_text()


def test_it_holds_no_source_path_and_no_initial_value(written):
    assert not re.search(r"\.py\b|\binitial\b|^\s*reg [^;]*=", written.read_text(), re.MULTILINE)


def test_yosys_finds_every_module_and_no_multiplier(written):
    script = (
        f"read_verilog {written.name}; hierarchy -check -top {export.TOP}; proc; check -assert; "
        "select -assert-none t:$mul t:$div t:$mod t:$pow; select -assert-min 1 t:$add"
    )
    subprocess.run([tools.require("yosys"), "-q", "-p", script], cwd=written.parent, check=True)
