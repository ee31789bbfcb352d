#include "secrets/master_key.h"

#include "common/file.h"
#include "common/text.h"
#include "secrets/key_command.h"

#include <openssl/crypto.h>
#include <openssl/evp.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

/* A cost is the logarithm of scrypt's N. It takes that many KiB: 128 MiB, and at most 1 GiB. */
#define SCRYPT_COST 17
#define SCRYPT_COST_MAX 20
#define SCRYPT_BLOCK_SIZE 8
#define SCRYPT_MEMORY_MAX (2 * KIB << SCRYPT_COST_MAX)
#define SALT_SIZE 16

#define DAMAGED "%s is damaged, or is not a master key (64 hexadecimal digits)"

static const char *const unsealable[] = {
    [KEY_PLAIN] = "the master key is damaged; restore it from a backup",
    [KEY_PASSPHRASE] = "the passphrase is wrong, or the file is damaged",
    [KEY_COMMAND] = "its command printed the wrong key, or the file is damaged",
    [KEY_CREDENTIAL] = "its credential holds the wrong key, or the file is damaged",
};

static struct seal_format keys_format(enum key_way way)
{
    return (struct seal_format){
        .magic = {'e', 'c', 'l', 'u', 's', 'a', '-', 'M'},
        .version = 1,
        .unsealable = unsealable[way],
    };
}

struct master_key master_key_at(const char *path, struct passphrase_source passphrase)
{
    return (struct master_key){path, passphrase, .text.secret = true, .keys.secret = true};
}

void master_key_close(struct master_key *master)
{
    buffer_free(&master->text);
    buffer_free(&master->keys);
}

static bool decode_key(struct slice text, struct cipher_key *key)
{
    SECRET_BUFFER(bytes);
    text = slice_without_line_end(text);
    if (!text_decode_hex(&bytes, slice_trim(text)) || buffer_length(&bytes) != KEY_SIZE)
        return false;
    memcpy(key->bytes, bytes.data, KEY_SIZE);
    return true;
}

static void add_random_hex(struct buffer *out, size_t size)
{
    SECRET_BUFFER(bytes);
    random_fill(buffer_reserve(&bytes, size), size);
    buffer_commit(&bytes, size);
    text_add_hex(out, buffer_slice(&bytes));
}

static bool from_passphrase(const struct master_key *master, struct slice detail,
                            struct cipher_key *key, struct error *error)
{
    SCOPED_BUFFER(salt);
    SECRET_BUFFER(passphrase);
    struct slice number, hex;
    uint64_t cost;
    if (!slice_cut(detail, ' ', &number, &hex) ||
        !slice_to_number(number, SCRYPT_COST_MAX, &cost) || !cost || !text_decode_hex(&salt, hex) ||
        buffer_length(&salt) != SALT_SIZE)
        return fail(error, "%s is damaged; restore the master key from a backup", master->path);
    if (!master->passphrase.read(master->passphrase.context, &passphrase, error))
        return false;
    return EVP_PBE_scrypt(passphrase.data, buffer_length(&passphrase), (const uint8_t *)salt.data,
                          SALT_SIZE, (uint64_t)1 << cost, SCRYPT_BLOCK_SIZE, 1, SCRYPT_MEMORY_MAX,
                          key->bytes, KEY_SIZE) == 1 ||
           fail(error, "cannot use the passphrase: OpenSSL offers no scrypt, or memory is short");
}

static bool from_command(const struct key_file *file, struct cipher_key *key, struct error *error)
{
    SECRET_BUFFER(output);
    return key_command_run(file->detail, file->timeout, &output, error) &&
           (decode_key(buffer_slice(&output), key) ||
            fail(error, "the key command did not print a master key (64 hexadecimal digits)"));
}

/* Outside a unit, root can get a credential from where systemd does. */
static bool from_credential_store(struct slice name, struct buffer *text, struct error *error)
{
    CLEANUP(string_free) char *plain = string_format("/etc/credstore/%.*s", SLICE_ARGS(name));
    CLEANUP(string_free)
    char *sealed = string_format("/etc/credstore.encrypted/%.*s", SLICE_ARGS(name));
    CLEANUP(string_free)
    char *command =
        string_format("/usr/bin/systemd-creds decrypt --name=%.*s %s -", SLICE_ARGS(name), sealed);
    if (access(sealed, R_OK) == 0)
        return key_command_run(slice_of(command), KEY_COMMAND_TIMEOUT, text, error) ||
               fail_within(error, "cannot decrypt %s", sealed);
    if (access(plain, R_OK) == 0)
        return file_read(plain, KIB, text, error);
    return fail(error,
                "the master key is the systemd credential %.*s, and $" CREDENTIALS_VARIABLE
                " is not set; run this in a unit that loads it, as `systemd-run` can",
                SLICE_ARGS(name));
}

static bool from_credential(struct slice name, struct cipher_key *key, struct error *error)
{
    const char *directory = getenv(CREDENTIALS_VARIABLE);
    if (!name.length || !slice_is_made_of(name, "._-"))
        return fail(error, "a credential's name is letters, digits and any of \"._-\"");
    SECRET_BUFFER(text);
    if (!directory || directory[0] != '/')
        return from_credential_store(name, &text, error) &&
               (decode_key(buffer_slice(&text), key) || fail(error, DAMAGED, "the credential"));
    CLEANUP(string_free) char *path = string_format("%s/%.*s", directory, SLICE_ARGS(name));
    return file_read(path, KIB, &text, error) &&
           (decode_key(buffer_slice(&text), key) || fail(error, DAMAGED, path));
}

/* The key that seals the file's keys. Unless it comes of a passphrase, it is also their newest. */
static bool fetch(const struct master_key *master, const struct key_file *file,
                  struct cipher_key *key, struct error *error)
{
    switch (file->way) {
    case KEY_PASSPHRASE:
        return from_passphrase(master, file->detail, key, error);
    case KEY_COMMAND:
        return from_command(file, key, error);
    case KEY_CREDENTIAL:
        return from_credential(file->detail, key, error);
    case KEY_PLAIN:
        break;
    }
    return decode_key(file->detail, key) || fail(error, DAMAGED, master->path);
}

static bool check_mode(const struct master_key *master, struct error *error)
{
    struct stat status;
    if (stat(master->path, &status) != 0 || !S_ISREG(status.st_mode))
        return true;
    if (master->file.way == KEY_COMMAND &&
        ((status.st_mode & (S_IWGRP | S_IWOTH)) || (status.st_uid && status.st_uid != geteuid())))
        return fail(error,
                    "another user can change the command in %s; make it yours or root's, with "
                    "mode 600",
                    master->path);
    if (master->file.way == KEY_PLAIN && (status.st_mode & S_IRWXO))
        report("warning: every user can read the master key; run: chmod 600 %s", master->path);
    return true;
}

bool master_key_open(struct master_key *master, struct error *error)
{
    if (buffer_length(&master->keys))
        return true;
    SCOPED_BUFFER(sealed);
    CLEANUP(cipher_key_wipe) struct cipher_key key;
    if (!file_read(master->path, KEY_FILE_MAX, &master->text, error))
        return false;
    if (!key_file_parse(buffer_slice(&master->text), &master->file) ||
        (master->file.keys.length && !text_decode_base64(&sealed, master->file.keys)))
        return fail(error, DAMAGED, master->path);
    if (!check_mode(master, error) || !fetch(master, &master->file, &key, error))
        return false;
    if (!master->file.keys.length) {
        BUFFER_PUSH(&master->keys, key);
        return true;
    }
    const struct seal_format format = keys_format(master->file.way);
    return seal_decrypt(master->path, &format, &key, buffer_slice(&sealed), &master->keys, error) &&
           (buffer_length(&master->keys) >= KEY_SIZE || fail(error, DAMAGED, master->path));
}

/* A command that makes a key up each time would lock everything away for good. */
static bool check_steady(const struct key_file *file, const struct cipher_key *key,
                         struct error *error)
{
    CLEANUP(cipher_key_wipe) struct cipher_key again;
    return from_command(file, &again, error) &&
           (CRYPTO_memcmp(key, &again, KEY_SIZE) == 0 ||
            fail(error, "the key command printed two different keys; it must print a stored one"));
}

static bool check_unused(const struct master_key *old, const struct cipher_key *key,
                         struct error *error)
{
    BUFFER_FOREACH(const struct cipher_key, used, &old->keys)
        if (CRYPTO_memcmp(key, used, KEY_SIZE) == 0)
            return fail(error, "that is or was the master key; store a new one beside it, from "
                               "`openssl rand -hex 32`, and name that");
    return true;
}

static bool compose(struct master_key *next, struct key_file file, const struct cipher_key *key,
                    struct error *error)
{
    SCOPED_BUFFER(sealed);
    SCOPED_BUFFER(encoded);
    const struct seal_format format = keys_format(file.way);
    if (!seal_encrypt(next->path, &format, key, buffer_slice(&next->keys), &sealed, error))
        return false;
    text_add_base64(&encoded, buffer_slice(&sealed));
    file.keys = buffer_slice(&encoded);
    key_file_format(&file, &next->text);
    return (buffer_length(&next->text) <= KEY_FILE_MAX &&
            key_file_parse(buffer_slice(&next->text), &next->file)) ||
           fail(error, "%s would pass its limit of %zu KiB", next->path, KEY_FILE_MAX / KIB);
}

bool master_key_renew(struct master_key *next, const struct master_key *old, struct key_file wish,
                      struct error *error)
{
    SECRET_BUFFER(detail);
    if (wish.way == KEY_PLAIN) {
        add_random_hex(&detail, KEY_SIZE);
    } else if (wish.way == KEY_PASSPHRASE) {
        buffer_printf(&detail, "%d ", SCRYPT_COST);
        add_random_hex(&detail, SALT_SIZE);
    } else if (wish.way == KEY_CREDENTIAL) {
        buffer_add(&detail, wish.detail);
    } else if (!key_command_pin(wish.detail, &detail, error)) {
        return false;
    }
    wish.detail = buffer_slice(&detail);

    CLEANUP(cipher_key_wipe) struct cipher_key key, newest;
    if (!fetch(next, &wish, &key, error) || !check_unused(old, &key, error) ||
        (wish.way == KEY_COMMAND && !check_steady(&wish, &key, error)))
        return false;
    newest = key;
    if (wish.way == KEY_PASSPHRASE)
        random_fill(&newest, sizeof newest);
    BUFFER_PUSH(&next->keys, newest);
    buffer_add(&next->keys, buffer_slice(&old->keys));
    return compose(next, wish, &key, error);
}

/* Several homes may share one master key, so it has a lock of its own. */
static int lock_beside(const char *path, struct error *error)
{
    CLEANUP(string_free) char *directory = path_parent(path);
    return directory_make(directory, error) ? directory_lock(directory, error) : -1;
}

bool master_key_provide(const char *path, struct error *error)
{
    if (file_exists(path))
        return true;
    SECRET_BUFFER(text);
    add_random_hex(&text, KEY_SIZE);
    buffer_add_char(&text, '\n');
    CLEANUP(descriptor_close) int lock = lock_beside(path, error);
    return lock >= 0 && (file_exists(path) || file_replace(path, buffer_slice(&text), 0600, error));
}

bool master_key_save(const struct master_key *next, const struct master_key *old,
                     struct error *error)
{
    /* Replacing a link would leave the old key where it led. */
    CLEANUP(string_free) char *real = realpath(next->path, NULL);
    const char *path = real ? real : next->path;
    CLEANUP(descriptor_close) int lock = lock_beside(path, error);
    if (lock < 0)
        return false;

    SECRET_BUFFER(text);
    if (file_exists(path) && !file_read(path, KEY_FILE_MAX, &text, error))
        return false;
    if (file_exists(path) && !slice_equal(buffer_slice(&text), buffer_slice(&old->text)))
        return fail(error, "%s was changed meanwhile, and is left as it is; try again", path);
    return file_replace(path, buffer_slice(&next->text), 0600, error);
}
