#include "tests/fuzz/support/plain_text.h"

#include <locale.h>
#include <wchar.h>
#include <wctype.h>

static bool is_plain(wchar_t code)
{
    bool overrides = (code >= 0x202a && code <= 0x202e) || (code >= 0x2066 && code <= 0x2069);
    return code == '\n' || !(iswcntrl((wint_t)code) || overrides);
}

bool is_plain_text(struct slice text)
{
    static locale_t utf8;
    if (!utf8)
        utf8 = allocated(newlocale(LC_CTYPE_MASK, "C.UTF-8", NULL));
    locale_t usual = uselocale(utf8);
    while (text.length) {
        wchar_t code = 0;
        size_t size = mbrtowc(&code, text.data, text.length, &(mbstate_t){0});
        if (size > text.length || !is_plain(code))
            break;
        text = slice_after(text, size);
    }
    uselocale(usual);
    return !text.length;
}
