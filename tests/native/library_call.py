"""usage: library_call.py ID FUNCTION

Calls one of libdayfly's functions that report on a path, and prints how that failed.
"""

import ctypes
import errno
import os
import sys

library = ctypes.CDLL(f"{os.environ['DAYFLY_BUILD']}/stage/lib/libdayfly.so")
library.dayfly_open.restype = ctypes.c_void_p
library.dayfly_error_message.restype = ctypes.c_char_p
go_on = ctypes.CFUNCTYPE(ctypes.c_int)(lambda: 0)

sandbox = ctypes.c_void_p(library.dayfly_open(sys.argv[1].encode()))
if not sandbox or library[f"dayfly_{sys.argv[2]}"](sandbox, b"/path", go_on, None) < 0:
    code = errno.errorcode[library.dayfly_error_code()]
    print(f"{code}: {library.dayfly_error_message().decode()}", file=sys.stderr)
    sys.exit(125)
