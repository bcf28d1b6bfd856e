#include "ledger/location.h"

#include "base/buffer.h"

#include <stdio.h>
#include <strings.h>
#include <unistd.h>

static bool is_url(const char *where)
{
    return strncmp(where, "postgresql://", 13) == 0 || strncmp(where, "postgres://", 11) == 0;
}

/* A file may well be called lr=0.1.db. */
static bool has_keyword(const char *where)
{
    static const char keywords[] =
        " host hostaddr port dbname user password passfile service options "
        "sslmode connect_timeout application_name target_session_attrs ";
    for (const char *at = where; *(at += strspn(at, " ")); at += strcspn(at, " ")) {
        char word[32];
        const size_t len = strcspn(at, " =");
        snprintf(word, sizeof word, " %.*s ", (int)len, at);
        if (at[len + strspn(at + len, " ")] == '=' && strstr(keywords, word))
            return true;
    }
    return false;
}

enum location_kind location_kind(const char *where)
{
    if (is_url(where))
        return LOCATION_POSTGRES;
    if (strstr(where, "://"))
        return LOCATION_MISTAKE;
    if (has_keyword(where))
        return LOCATION_POSTGRES;
    const char *colon = strchr(where, ':');
    const bool looks_like_url = strncasecmp(where, "postgres:", 9) == 0 ||
                                strncasecmp(where, "postgresql:", 11) == 0 ||
                                (colon && strchr(colon, '@')) || strstr(where, "password=");
    return looks_like_url && access(where, F_OK) != 0 ? LOCATION_MISTAKE : LOCATION_PATH;
}

/* The @ that ends a URL's user and password, or NULL. */
static const char *end_of_user(const char *authority)
{
    const char *equals = strchr(authority, '='), *query = strchr(authority, '?');
    const bool has_query = query && equals && query < equals;
    return memrchr(authority, '@',
                   has_query && strchr(equals, '@') == strrchr(authority, '@')
                       ? (size_t)(query - authority)
                       : strlen(authority));
}

bool location_splits_password(const char *where)
{
    const char *authority = is_url(where) ? strstr(where, "://") + 3 : NULL;
    const char *at = authority ? end_of_user(authority) : NULL;
    return at && authority + strcspn(authority, "@/") != at;
}

char *location_without_password(const char *where)
{
    struct buffer text = {0};
    const char *authority = is_url(where) ? strstr(where, "://") + 3 : NULL;
    const char *at = authority ? end_of_user(authority) : NULL;
    const char *colon = at ? memchr(authority, ':', (size_t)(at - authority)) : NULL;
    if (colon) {
        buffer_add(&text, where, (size_t)(colon + 1 - where));
        buffer_add_text(&text, "xxx");
        where = at;
    }
    /* A password that should have been quoted seems to go on, so all that is no setting goes too.
     */
    const char *const separator = authority ? "&" : " ";
    for (const char *name; (name = strstr(where, "password"));) {
        const char *equals = name + 8 + strspn(name + 8, " ");
        buffer_add(&text, where, (size_t)(equals - where));
        where = equals;
        if (*equals != '=')
            continue;
        buffer_add_text(&text, "=xxx");
        where += 1 + strspn(where + 1, " ");
        where += *where == '\'' ? strlen(where) : strcspn(where, separator);
        while (*where && !memchr(where, '=', 1 + strcspn(where + 1, separator)))
            where += 1 + strcspn(where + 1, separator);
    }
    buffer_add_text(&text, where);
    if (text.failed)
        buffer_free(&text);
    return text.data;
}
