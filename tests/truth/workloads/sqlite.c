/* Debian's SQLite. */
#include "workload.h"

#include <sqlite3.h>
#include <stddef.h>

static int count_row(void *rows, int columns, char **values, char **names)
{
    ESCAPE(names);
    *(int *)rows += columns > 0 && values[0];
    return 0;
}

int exercise_sqlite(void)
{
    static const char script[] = "create table frame(id integer primary key, name text unique, size real);"
                                 "insert into frame(name, size) values ('main', 16), ('sort', 48.5), ('leaf', 0);"
                                 "update frame set size = size * 2 where name like 's%';"
                                 "select upper(a.name), sum(b.size) from frame a join frame b on b.id <= a.id "
                                 "group by 1 order by 2 desc;"
                                 "delete from frame where id in (select max(id) from frame);";
    sqlite3 *database;
    int rows = 0;
    return sqlite3_open(":memory:", &database) || sqlite3_exec(database, script, count_row, &rows, NULL) ||
           sqlite3_close(database) || rows != 3;
}
