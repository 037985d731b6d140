#pragma once
float triple(float value);
int next_ticket();
