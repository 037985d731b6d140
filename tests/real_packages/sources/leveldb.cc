// Its tables are compressed by another package.
#include <leveldb/db.h>

#include <memory>

#include "work.h"

void work() {
    leveldb::Options options;
    options.create_if_missing = true;
    leveldb::DB* opened;
    MUST(leveldb::DB::Open(options, "base", &opened).ok());
    std::unique_ptr<leveldb::DB> base(opened);
    for (int i = 0; i < 500; i++) base->Put({}, std::to_string(i * i), std::string(i, 'x'));
    base->CompactRange(nullptr, nullptr);
    std::unique_ptr<leveldb::Iterator> row(base->NewIterator({}));
    for (row->Seek("98"); row->Valid(); row->Next())
        printf("%s has %zu bytes\n", row->key().ToString().c_str(), row->value().size());
    std::string tables;
    MUST(base->GetProperty("leveldb.sstables", &tables));
    puts(tables.c_str());
}
