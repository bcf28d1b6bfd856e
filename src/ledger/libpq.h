/* libpq, loaded when a ledger first needs it. With the twenty libraries behind it, it would
 * otherwise be most of the time that a short program takes to start. */
#ifndef WEIR_LEDGER_LIBPQ_H
#define WEIR_LEDGER_LIBPQ_H

#include <libpq-fe.h>

/* clang-format off */
#define LIBPQ_FUNCTIONS(X) \
    X(PQclear) X(PQcmdStatus) X(PQconnectdbParams) X(PQconninfoFree) X(PQconninfoParse) \
    X(PQconsumeInput) X(PQenterPipelineMode) X(PQerrorMessage) X(PQfinish) X(PQftype) \
    X(PQgetResult) X(PQgetlength) X(PQgetvalue) X(PQisBusy) X(PQnfields) X(PQntuples) \
    X(PQpipelineSync) X(PQresultErrorField) X(PQresultStatus) X(PQsendPrepare) \
    X(PQsendQueryParams) X(PQsendQueryPrepared) X(PQsetNoticeProcessor) X(PQsocket) X(PQstatus) \
    X(PQbackendPID) X(PQconnectPoll) X(PQconnectStartParams) X(PQconnectionNeedsPassword) \
    X(PQexitPipelineMode) X(PQfreemem) X(PQhost) X(PQsendQuery) X(PQsetErrorVerbosity)
/* clang-format on */

struct libpq {
#define LIBPQ_MEMBER(name) __typeof__(name) *(name);
    LIBPQ_FUNCTIONS(LIBPQ_MEMBER)
};
extern struct libpq libpq;

const char *libpq_load(void); /* NULL once `libpq` is filled in, or else why it is not */

#endif
