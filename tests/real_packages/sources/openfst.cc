// The library fills a registry that is a template's static, of which this code has a copy too.
#include <fst/vector-fst.h>

#include "work.h"

void work() {
    fst::StdVectorFst chain;
    chain.SetStart(chain.AddState());
    for (int i = 0; i < 4; i++)
        chain.AddArc(i, fst::StdArc(i * i, i * i, i / 4., chain.AddState()));
    chain.SetFinal(4, 1.5);
    for (const char* type : {"const", "compact_acceptor"}) {
        std::unique_ptr<fst::StdFst> converted(fst::Convert(chain, type));
        MUST(converted && converted->Write("chain.fst"));
        std::unique_ptr<fst::StdFst> found(fst::StdFst::Read("chain.fst"));
        MUST(found);
        for (int i = 0; i < 4; i++) {
            fst::StdArc arc = fst::ArcIterator<fst::StdFst>(*found, i).Value();
            printf("%s %d/%g\n", found->Type().c_str(), arc.ilabel, arc.weight.Value());
        }
    }
}
