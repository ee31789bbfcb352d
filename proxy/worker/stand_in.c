#include "proxy/worker/stand_in.h"

#include "common/table.h"

static struct address address_of(uint16_t number)
{
    struct address address = STAND_IN_RANGE.first;
    address.bytes[14] = (uint8_t)(number >> 8);
    address.bytes[15] = (uint8_t)number;
    return address;
}

/* Another worker may be writing the entry, so its number is read again after its name. */
static bool find(const struct stand_ins *book, uint16_t number, struct host *name, unsigned *age)
{
    unsigned written = book->written;
    for (*age = 0; *age < SMALLER(written, STAND_INS_MAX); ++*age) {
        size_t i = (written - 1 - *age) % STAND_INS_MAX;
        if (book->numbers[i] != number)
            continue;
        char copy[sizeof book->names[i]];
        struct error unused;
        memcpy(copy, book->names[i], sizeof copy);
        atomic_thread_fence(memory_order_acquire);
        if (book->numbers[i] == number)
            return host_parse((struct slice){copy, strnlen(copy, sizeof copy)}, name, &unused);
    }
    return false;
}

struct address stand_in_for(struct stand_ins *book, const struct host *name)
{
    uint16_t number;
    for (uint64_t seed = 0;; seed++) {
        struct host holder;
        number = (uint16_t)hash_slice(host_name(name), seed);
        if (number % 256 == 0 || number % 256 == 255)
            continue; /* some clients take these for a network's own addresses */
        unsigned age;
        if (!find(book, number, &holder, &age))
            break;
        if (!host_equal(&holder, name))
            continue;
        if (age < STAND_INS_MAX / 2)
            return address_of(number);
        break; /* it is written again, so that this answer is good for a while */
    }

    size_t entry = book->written++ % STAND_INS_MAX;
    book->numbers[entry] = 0;
    atomic_thread_fence(memory_order_release);
    memcpy(book->names[entry], name->name, name->length + 1U);
    book->numbers[entry] = number;
    return address_of(number);
}

bool stand_in_name(const struct stand_ins *book, struct address address, struct host *name)
{
    uint16_t number = (uint16_t)(address.bytes[14] << 8 | address.bytes[15]);
    return number && range_contains(STAND_IN_RANGE, address) &&
           find(book, number, name, &(unsigned){0});
}
