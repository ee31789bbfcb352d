/* OpenSSL frees the encoded form of a private key as it is. This has it wipe all that it frees. */
#pragma once

/* It works only before OpenSSL's first allocation. A worker, with no lasting key, does without. */
void openssl_wipe_when_freed(void);
