AC_PREREQ([2.71])
AC_INIT([eclusa], [0.1.0])
AC_CONFIG_SRCDIR([cli/main.c])
AC_CONFIG_AUX_DIR([build-aux])
AM_INIT_AUTOMAKE([foreign subdir-objects tar-ustar -Wall])
AM_SILENT_RULES([yes])

AC_PROG_CC
AM_PROG_AR
AC_PROG_RANLIB
AC_SYS_LARGEFILE

PKG_CHECK_MODULES([LIBRARIES],
    [libevent_core >= 2.1 openssl >= 3.0 libcares >= 1.18 yaml-0.1 jansson >= 2.13 libidn2
     libseccomp libpsl libmaxminddb libnghttp2 >= 1.47 zlib], [],
    [AC_MSG_ERROR([$LIBRARIES_PKG_ERRORS

On Debian, scripts/deps build installs what is missing.])])

# Distributions have added this to older versions of nghttp2, so only the linker can tell.
saved_LIBS=$LIBS
LIBS="$LIBRARIES_LIBS $LIBS"
AC_CHECK_FUNCS([nghttp2_option_set_stream_reset_rate_limit])
LIBS=$saved_LIBS

# libcurl is loaded only when a secret's source needs it, so only its header is wanted here.
PKG_CHECK_MODULES([CURL], [libcurl >= 7.77])

# So is ncurses, by `eclusa top`.
PKG_CHECK_MODULES([NCURSES], [ncursesw >= 6])

# Debian's pytest is for Debian's python3, which may not be the first on the PATH.
AC_ARG_VAR([PYTHON], [the Python 3 that runs the tests and the benchmark])
AC_PATH_PROG([PYTHON], [python3], [python3], [/usr/bin:$PATH])

AC_ARG_VAR([PYTEST_FLAGS], [which end-to-end tests `make check` runs, if not all])

# ADD_IF_ACCEPTED(VARIABLE, FLAGS) appends the flags if a program builds with them, unwarned.
AC_DEFUN([ADD_IF_ACCEPTED], [
    AC_MSG_CHECKING([whether $CC accepts $2])
    saved_CFLAGS=$CFLAGS
    CFLAGS="$CFLAGS -Werror $2"
    AC_LINK_IFELSE([AC_LANG_PROGRAM([[#include <string.h>]])],
        [AC_MSG_RESULT([yes]); $1="$$1 $2"], [AC_MSG_RESULT([no])])
    CFLAGS=$saved_CFLAGS
])

AC_ARG_ENABLE([sanitizers],
    [AS_HELP_STRING([--enable-sanitizers], [build with ASan and UBSan])])
AC_ARG_ENABLE([werror],
    [AS_HELP_STRING([--enable-werror], [treat warnings as errors])])
AC_ARG_ENABLE([hardening],
    [AS_HELP_STRING([--disable-hardening], [leave out the hardening flags])])

AS_IF([test "x$enable_hardening" != xno], [
    AS_IF([test "x$enable_sanitizers" != xyes],
        [ADD_IF_ACCEPTED([BUILD_CFLAGS], [-U_FORTIFY_SOURCE -D_FORTIFY_SOURCE=3])])
    ADD_IF_ACCEPTED([BUILD_CFLAGS], [-fstack-protector-strong])
    ADD_IF_ACCEPTED([BUILD_CFLAGS], [-fstack-clash-protection])
    ADD_IF_ACCEPTED([BUILD_CFLAGS], [-fcf-protection=full])
    ADD_IF_ACCEPTED([BUILD_CFLAGS], [-mbranch-protection=standard])
    ADD_IF_ACCEPTED([BUILD_CFLAGS], [-fPIE])
    ADD_IF_ACCEPTED([BUILD_LDFLAGS], [-fPIE -pie])
    ADD_IF_ACCEPTED([BUILD_LDFLAGS], [[-Wl,-z,relro,-z,now,-z,noexecstack]])
])
AS_IF([test "x$enable_sanitizers" = xyes],
    [BUILD_CFLAGS="$BUILD_CFLAGS -fsanitize=address,undefined -fno-sanitize-recover=all"
     BUILD_CFLAGS="$BUILD_CFLAGS -fno-omit-frame-pointer"])
AS_IF([test "x$enable_werror" = xyes], [BUILD_CFLAGS="$BUILD_CFLAGS -Werror"])
AC_SUBST([BUILD_CFLAGS])
AC_SUBST([BUILD_LDFLAGS])

AC_CONFIG_FILES([Makefile])
AC_OUTPUT
