{ Free Pascal's run-time library has no tables, and raises exceptions by its own longjmp. }
program lists;
{$mode objfpc}{$H+}
uses Classes, SysUtils, StrUtils, Math;

function Describe(Number: Integer): String;
begin
  try
    if Number mod 7 = 0 then
      raise EConvertError.CreateFmt('%d is unlucky', [Number]);
    Result := Format('%s=%.4f', [IntToRoman(Number), Power(Number, 0.3)]);
  except
    on Error: EConvertError do
      Result := ReverseString(Error.Message);
  end;
end;

var
  Lines: TStringList;
  Number: Integer;
begin
  Lines := TStringList.Create;
  for Number := 1 to 15 do
    Lines.Add(Describe(Number));
  Lines.Sort;
  Lines.CommaText := StringReplace(Lines.CommaText, 'X', 'ten', [rfReplaceAll]);
  WriteLn(Lines.Text);
end.
