"""Running a program on this machine itself, with no confinement."""
