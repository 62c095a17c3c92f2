"""A small coding task: a function with a mistake, and the check that shows it."""

BROKEN = "def add(a, b):\n    return a - b\n"
CHECK = 'python -B -c \'from maths import add; assert add(2, 3) == 5; print("pass" + "ed")\''
