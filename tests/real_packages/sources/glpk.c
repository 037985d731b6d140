#include <glpk.h>

#include "work.h"

void work(void) {
    write_file("plan.lp",
               "Maximize\n gain: 5 x + 4 y\nSubject To\n 6 x + 4 y <= 25\n x + 2 y <= 6.5\n"
               "General\n x y\nEnd\n");
    glp_term_out(GLP_OFF);
    glp_prob* plan = glp_create_prob();
    MUST(!glp_read_lp(plan, NULL, "plan.lp") && !glp_simplex(plan, NULL) &&
         !glp_intopt(plan, NULL));
    printf("relaxed %.4f, whole %g at %g and %g\n", glp_get_obj_val(plan), glp_mip_obj_val(plan),
           glp_mip_col_val(plan, 1), glp_mip_col_val(plan, 2));
}
