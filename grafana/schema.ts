// The types that tests/ops/test_dashboards.py checks the dashboards and their panels against.
import { Dashboard } from "./node_modules/@grafana/schema/dist/types/index";
import { Options as Stat } from "./node_modules/@grafana/schema/dist/types/raw/composable/stat/panelcfg/x/types.gen";
import { Options as Table } from "./node_modules/@grafana/schema/dist/types/raw/composable/table/panelcfg/x/types.gen";
import { FieldConfig as Lines, Options as TimeSeries } from "./node_modules/@grafana/schema/dist/types/raw/composable/timeseries/panelcfg/x/types.gen";

export interface Checked {
  dashboard: Dashboard;
  stat: Stat[];
  table: Table[];
  timeseries: TimeSeries[];
  lines: Lines[];
}
