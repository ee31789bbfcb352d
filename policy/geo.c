#include "policy/geo.h"

#include "policy/address_class.h"
#include "policy/geo_db.h"

/* ISO 3166-1, and Kosovo's code, which the databases use too. */
static const char countries[] =
    "AD AE AF AG AI AL AM AO AQ AR AS AT AU AW AX AZ BA BB BD BE BF BG BH BI BJ BL BM BN BO BQ BR "
    "BS BT BV BW BY BZ CA CC CD CF CG CH CI CK CL CM CN CO CR CU CV CW CX CY CZ DE DJ DK DM DO DZ "
    "EC EE EG EH ER ES ET FI FJ FK FM FO FR GA GB GD GE GF GG GH GI GL GM GN GP GQ GR GS GT GU GW "
    "GY HK HM HN HR HT HU ID IE IL IM IN IO IQ IR IS IT JE JM JO JP KE KG KH KI KM KN KP KR KW KY "
    "KZ LA LB LC LI LK LR LS LT LU LV LY MA MC MD ME MF MG MH MK ML MM MN MO MP MQ MR MS MT MU MV "
    "MW MX MY MZ NA NC NE NF NG NI NL NO NP NR NU NZ OM PA PE PF PG PH PK PL PM PN PR PS PT PW PY "
    "QA RE RO RS RU RW SA SB SC SD SE SG SH SI SJ SK SL SM SN SO SR SS ST SV SX SY SZ TC TD TF TG "
    "TH TJ TK TL TM TN TO TR TT TV TW TZ UA UG UM US UY UZ VA VC VE VG VI VN VU WF WS XK YE YT ZA "
    "ZM ZW";

struct place atlas_locate(const struct atlas *atlas, const struct address *address)
{
    struct place place = atlas ? atlas->supposed : (struct place){0};
    if (atlas && atlas->dbs && address)
        geo_dbs_look_up(atlas->dbs, address_destination(*address), &place);
    return place;
}

struct slice country_at(size_t index)
{
    return slice_first(slice_after(SLICE_OF_BYTES(countries), 3 * index), 2);
}

bool country_parse(struct slice text, struct place *place, struct error *error)
{
    /* A code that no database has would make a deny rule that never matches. */
    for (struct slice rest = SLICE_OF_BYTES(countries); rest.length; rest = slice_after(rest, 3)) {
        if (slice_equal_nocase(slice_first(rest, 2), text)) {
            memcpy(place->country, rest.data, 2);
            return true;
        }
    }
    return fail(error, "\"%.*s\" is not a country's two-letter code, such as %s",
                SLICE_ARGS(slice_first(text, 80)), slice_is_nocase(text, "UK") ? "GB" : "DE");
}

bool asn_parse(struct slice text, struct place *place, struct error *error)
{
    uint64_t number;
    struct slice digits = slice_is_nocase(slice_first(text, 2), "AS") ? slice_after(text, 2) : text;
    if (!slice_to_number(digits, UINT32_MAX, &number) || !number)
        return fail(error, "\"%.*s\" is not a network's number, such as 64500",
                    SLICE_ARGS(slice_first(text, 80)));
    place->asn = (uint32_t)number;
    return true;
}
