/*
 * What passes between the keeper and its clerk. The clerk is started by the first admin request
 * about sandboxes, and answers each in turn by doing what the `sandbox` commands do.
 */
#pragma once

#define CLERK_COMMAND "internal-clerk"

enum clerk_message {
    CLERK_HOME,    /* struct keyring, then the home's directory */
    CLERK_REQUEST, /* the actor, the method, the path, then the body */
    CLERK_REPLY,   /* the status, then the body */
};
