"""The program that a backup Job runs, as the desktop's user and with the home mounted."""
