"""The program that the agent runs for each change of the scale."""

import argparse

from vdi_agent.xfce_scale.change import change_desktop

parser = argparse.ArgumentParser(prog="vdi_agent.xfce_scale")
parser.add_argument("percent", type=int)
parser.add_argument("size", type=int, nargs="*", help="the screen's new size (default: in proportion)")
options = parser.parse_args()
change_desktop(options.percent, options.size)
