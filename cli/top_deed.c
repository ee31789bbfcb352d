/* Does what has been confirmed, in the background, since it may wait for locks and instances. */
#include "cli/policy.h"
#include "cli/top_gather.h"
#include "cli/top_view.h"
#include "common/text.h"

#include <fcntl.h>
#include <locale.h>
#include <signal.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#define OUTPUT_SIZE_MAX (16 * KIB)

static const struct {
    const char *verb, *doing, *done;
} words[] = {
    [DEED_PAUSE] = {"pause", "Pausing", "Paused"},
    [DEED_RESUME] = {"resume", "Resuming", "Resumed"},
    [DEED_ALLOW_HOST] = {"allow", "Allowing", "Allowed"},
    [DEED_APPROVE] = {"allow", "Allowing request", "Allowed request"},
    [DEED_DENY] = {"deny", "Denying request", "Denied request"},
};

void deed_free(struct deed *deed)
{
    free(deed->subject);
    free(deed->socket);
    free(deed->file);
    free(deed->profile);
    *deed = (struct deed){0};
}

static bool start_call(const struct home *home, struct job *job)
{
    const struct deed *deed = &job->deed;
    const char *verb = words[deed->kind].verb;
    bool is_answer = deed->kind == DEED_APPROVE || deed->kind == DEED_DENY;
    SCOPED_BUFFER(route);
    CLEANUP(json_decref_at)
    json_t *body =
        allocated(deed->is_run ? json_pack("{ss ss}", "name", deed->subject, "action", verb)
                               : json_pack("{ss*}", "for", deed->lifetime));
    if (deed->is_run) {
        buffer_add_string(&route, ROUTE_RUN);
    } else {
        buffer_add_string(&route, is_answer ? ROUTE_APPROVALS "/" : ROUTE_SANDBOXES "/");
        text_encode_percent(&route, slice_of(deed->subject));
        buffer_printf(&route, "/%s", verb);
    }
    return instance_call_start(&job->call, home, deed->socket, "POST", buffer_string(&route), body);
}

/* In a session of its own, so that whatever ends us does not stop it halfway. */
static enum status edit_policy(struct invocation *invocation, const struct job *job)
{
    sigset_t none;
    sigemptyset(&none);
    int nothing = open("/dev/null", O_RDONLY | O_CLOEXEC);
    if (setsid() < 0 || dup2(nothing, STDIN_FILENO) < 0 || dup2(job->output, STDOUT_FILENO) < 0 ||
        dup2(job->output, STDERR_FILENO) < 0 || sigprocmask(SIG_SETMASK, &none, NULL) != 0)
        return STATUS_FAILED;
    setlocale(LC_CTYPE, "C");
    policy_given = job->deed.file;
    profile_given = job->deed.profile;
    enum status status = policy_allow_host(invocation, job->deed.subject);
    if (status != STATUS_YES && invocation->error.message[0])
        report("%s", invocation->error.message);
    fflush(stdout);
    return status;
}

static bool start_child(struct invocation *invocation, struct job *job)
{
    job->output = memfd_create("eclusa-top", MFD_CLOEXEC);
    if (job->output < 0 || (job->child = fork()) < 0)
        return false;
    if (job->child == 0)
        _exit((int)edit_policy(invocation, job));
    return true;
}

static void free_job(struct job *job)
{
    LIST_REMOVE(job, link);
    deed_free(&job->deed);
    instance_call_close(&job->call);
    descriptor_close(&job->output);
    free(job);
}

/* What is amiss stays among the problems, where it can be read in full, until the next deed. */
static void end_job(struct view *view, struct job *job, bool succeeded, const char *remark)
{
    const struct deed *deed = &job->deed;
    if (succeeded)
        view_say(view, remark ? STYLE_WARN : STYLE_GOOD, "%s %s%s%s%s", words[deed->kind].done,
                 deed->subject, deed->lifetime ? " for " : "", deed->lifetime ? deed->lifetime : "",
                 remark ? ", with a warning; see Problems" : "");
    else
        view_say(view, STYLE_BAD, "%s %s went wrong; see Problems", words[deed->kind].doing,
                 deed->subject);
    if (remark) {
        json_decref(view->mishap);
        view->mishap = json_pack("{ss so}", "level", succeeded ? "warning" : "problem", "text",
                                 json_printable(remark));
    }
    gather_hurry(view->model);
    free_job(job);
}

void deed_start(struct view *view, struct deed *deed)
{
    struct job *job = allocate(sizeof *job);
    *job = (struct job){.deed = *deed, .call.fd = -1, .output = -1};
    *deed = (struct deed){0};
    LIST_INSERT_HEAD(&view->jobs, job, link);
    json_decref(TAKE(view->mishap));
    view_say(view, STYLE_PLAIN, "%s %s...", words[job->deed.kind].doing, job->deed.subject);
    view->message_ends = NEVER;

    struct error error;
    if (job->deed.kind == DEED_ALLOW_HOST ? start_child(view->invocation, job)
                                          : start_call(&view->invocation->home, job))
        return;
    error_set_errno(&error, "cannot %s %s", words[job->deed.kind].verb, job->deed.subject);
    end_job(view, job, false, error.message);
}

static void attend_call(struct view *view, struct job *job)
{
    CLEANUP(json_decref_at) json_t *reply = instance_call_finish(&job->call);
    if (reply && *json_text(reply, "error"))
        end_job(view, job, false, json_text(reply, "message"));
    else if (json_object_get(reply, "unaffected"))
        end_job(view, job, false, "that run has ended");
    else if (reply)
        end_job(view, job, true, NULL);
}

static void attend_child(struct view *view, struct job *job)
{
    int status = -1;
    if (waitpid(job->child, &status, WNOHANG) == 0)
        return;
    char output[OUTPUT_SIZE_MAX];
    ssize_t count = pread(job->output, output, sizeof output, 0);
    SCOPED_BUFFER(messages);
    for (struct slice rest = {output, (size_t)LARGER(count, 0)}, line;
         slice_next(&rest, '\n', &line);)
        if (slice_skip(&line, SLICE("eclusa: ")))
            buffer_printf(&messages, "%s%.*s", buffer_length(&messages) ? "; " : "",
                          SLICE_ARGS(line));
    bool warns = slice_contains(buffer_slice(&messages), SLICE("warning: "));
    end_job(view, job, status == 0, status != 0 || warns ? buffer_string(&messages) : NULL);
}

void deeds_attend(struct view *view)
{
    for (struct job *job = LIST_FIRST(&view->jobs), *next; job; job = next) {
        next = LIST_NEXT(job, link);
        if (job->child)
            attend_child(view, job);
        else
            attend_call(view, job);
    }
}

void deeds_abandon(struct view *view)
{
    for (struct job *job = LIST_FIRST(&view->jobs), *next; job; job = next) {
        next = LIST_NEXT(job, link);
        free_job(job);
    }
}
