#include "secrets/service.h"

#include "common/pattern.h"

const struct service services[] = {
    {
        .name = "anthropic",
        .hosts = {{"api.anthropic.com", NULL}},
        .header = "x-api-key: {}",
        .variables = "ANTHROPIC_API_KEY",
        .token_prefix = "sk-ant-api03-",
        .token_length = 108,
        .other_kind = {"sk-ant-oat01-", DEFAULT_HEADER, "CLAUDE_CODE_OAUTH_TOKEN"},
        .other_headers = {"X-Api-Key"},
    },
    {
        .name = "openai",
        .hosts = {{"api.openai.com", NULL}},
        .header = DEFAULT_HEADER,
        .variables = "OPENAI_API_KEY",
        .token_prefix = "sk-",
        .token_length = 51,
        .other_headers = {"Api-Key"},
    },
    {
        .name = "google",
        .hosts = {{"generativelanguage.googleapis.com", NULL}},
        .header = "x-goog-api-key: {}",
        .variables = "GEMINI_API_KEY,GOOGLE_API_KEY",
        .token_prefix = "AIza",
        .token_length = 39,
        .other_headers = {"X-Goog-Api-Key"},
        .query_keys = {"key", "$key", "access_token", "oauth_token"},
    },
    {
        .name = "github",
        .hosts = {{"api.github.com", NULL},
                  {"uploads.github.com", NULL},
                  {"raw.githubusercontent.com", NULL},
                  {"github.com", "x-access-token"},
                  {"codeload.github.com", "x-access-token"}},
        .header = DEFAULT_HEADER,
        .git_user = "x-access-token",
        .variables = "GH_TOKEN,GITHUB_TOKEN",
        .token_prefix = "ghu_",
        .token_length = 40,
        .other_headers = {"Cookie"},
        .query_keys = {"access_token"},
    },
    {
        .name = "gitlab",
        .hosts = {{"gitlab.com", NULL}},
        .header = "PRIVATE-TOKEN: {}",
        .git_user = "oauth2",
        .variables = "GITLAB_TOKEN",
        .token_prefix = "glpat-",
        .token_length = 26,
        .other_headers = {"Private-Token", "Job-Token", "Deploy-Token",
                          "X-Gitlab-Static-Object-Token", "Cookie"},
        .query_keys = {"private_token", "job_token", "access_token", "bearer_token", "token",
                       "feed_token", "rss_token"},
    },
    {
        .name = "npm",
        .hosts = {{"*.npmjs.org", NULL}},
        .header = DEFAULT_HEADER,
        .variables = "NPM_TOKEN",
        .token_prefix = "npm_",
        .token_length = 40,
    },
    {
        .name = "huggingface",
        .hosts = {{"huggingface.co", NULL}, {"router.huggingface.co", NULL}},
        .header = DEFAULT_HEADER,
        .git_user = "hf_user",
        .variables = "HF_TOKEN",
        .token_prefix = "hf_",
        .token_length = 37,
        .other_headers = {"Cookie"},
    },
    {
        .name = "openrouter",
        .hosts = {{"openrouter.ai", NULL}},
        .header = DEFAULT_HEADER,
        .variables = "OPENROUTER_API_KEY",
        .token_prefix = "sk-or-v1-",
        .token_length = 73,
        .other_headers = {"X-Api-Key", "Cookie"},
    },
    {
        .name = "stripe",
        .hosts = {{"api.stripe.com", NULL}, {"files.stripe.com", NULL}},
        .header = DEFAULT_HEADER,
        .variables = "STRIPE_API_KEY,STRIPE_SECRET_KEY",
        .token_prefix = "sk_test_",
        .token_length = 48,
        .query_keys = {"key"},
    },
};

const size_t service_count = COUNT_OF(services);

const struct service *service_named(struct slice name)
{
    for (size_t i = 0; i < service_count; i++)
        if (slice_is(name, services[i].name))
            return &services[i];
    return NULL;
}

const struct service *service_at(const struct host *host)
{
    for (size_t i = 0; i < service_count; i++)
        for (const struct service_host *at = services[i].hosts; at->pattern; at++)
            if (host_pattern_matches(slice_of(at->pattern), host))
                return &services[i];
    return NULL;
}
