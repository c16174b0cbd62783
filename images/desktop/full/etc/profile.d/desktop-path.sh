# shellcheck shell=sh
# /etc/profile has just reset PATH. A login through `vdi ssh` gets the desktop's back, with what the template added.
PATH=${VDI_DESKTOP_PATH:-$PATH}
unset VDI_DESKTOP_PATH
